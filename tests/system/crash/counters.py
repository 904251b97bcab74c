"""The columns of the crash campaign's table. docs/reliability.md defines them."""

from collections import Counter
from dataclasses import astuple, dataclass
from operator import add


@dataclass(frozen=True)
class CrashCounts:
    runs: int = 0
    kills: int = 0
    repeated_calls: int = 0
    interrupted_calls: int = 0
    lost_commits: int = 0
    orphans: int = 0

    def __add__(self, other):
        return CrashCounts(*map(add, astuple(self), astuple(other), strict=True))

    @property
    def has_failures(self):
        """Interrupted calls are the expected cost of a reboot, not a failure."""
        return bool(self.repeated_calls or self.lost_commits or self.orphans)


def count_calls(received_calls, call_rows, killed_calls, expected_counts):
    """Return the number of repeated calls and the number of interrupted calls.

    `received_calls` are those that reached the fake agent, `call_rows` are the journal's `call` rows, and
    `killed_calls` are the process directories whose processes a reboot killed.

    A call is interrupted if the journal records it as incomplete. The journal alone is not trusted: if the
    call reached the agent, a reboot must also have killed it. Every other call beyond `expected_counts` is
    repeated, and so is a second call under the name of an interrupted one.
    """
    incomplete_names = {row["data"]["name"] for row in call_rows if row["status"] != "completed"}
    surviving_names = {call.step for call in received_calls if call.env["CRW_CALL"] not in killed_calls}
    interrupted_names = incomplete_names - surviving_names

    counts = Counter(call.kind for call in received_calls)
    counts -= Counter(
        {call.step: call.kind for call in received_calls if call.step in interrupted_names}.values()
    )
    repeated_count = max(
        (counts - expected_counts).total(),
        len(received_calls) - len({call.step for call in received_calls}),
        sum(row["status"] == "completed" for row in call_rows) - expected_counts.total(),
    )
    return repeated_count, len(interrupted_names)


def count_lost_commits(harness, run):
    """Count the commits that the journal references and that no ref reaches after `git gc`."""
    harness.run_git("gc", "--quiet", "--prune=now")
    reachable_commits = set(harness.run_git("rev-list", "--all").split())
    rows = [*harness.list_rows(run, "commit"), *harness.list_rows(run, "saved")]
    journaled_commits = {row["data"].get("commit") for row in rows} - {None}
    assert journaled_commits, f"The journal of run {run} references no commit, so none could count as lost."
    return len(journaled_commits - reachable_commits)


def list_orphans(harness, run):
    """List the processes, slots and checkouts that still exist. `run` must have ended."""
    return [
        *harness.list_processes(),
        *harness.paths.slots.iterdir(),
        *harness.paths.get_run_directory(run).glob("checkouts/*"),
    ]
