"""Every warning. A warning stops nothing. `make docs` writes this table into docs/states.md."""

from enum import StrEnum
from typing import Self

from crwd.model.base import Model


class WarningReason(StrEnum):
    meaning: str
    advice: str

    def __new__(cls, code: str, meaning: str, advice: str = "") -> Self:
        reason = str.__new__(cls, code)
        reason._value_, reason.meaning, reason.advice = code, meaning, advice
        return reason

    # fmt: off
    BUDGET_WARNING = ("budget_warning",
        "The run has used 80% of its token budget", "`resume RUN --token-budget N`")
    PLAN_LIVE_RUN = ("plan_live_run",
        "This run took the plan over from a live one", "`show` of the old run names its saved work")
    OVERLAP_ACROSS_TARGETS = ("overlap_across_targets",
        "A live run edits the same regions on another target", "Expect a conflict when the two are merged")
    BASE_MOVED = ("base_moved",
        "The base has commits that the target lacks", "`sync PLAN`")
    BASE_BEHIND_UPSTREAM = ("base_behind_upstream",
        "The base lacks commits of its remote-tracking branch, as of your last fetch",
        "Update the base, then `sync PLAN`")
    SYNC_UNCHANGED = ("sync_unchanged",
        "The target already contained the base, so `sync` changed nothing")
    ISSUE_REVERTED = ("issue_reverted",
        "A commit of yours undid an issue that had landed. It is not built again",
        "Restore it with git, or give it a new id")
    ID_REUSED = ("id_reused",
        "A different issue landed under this id, so this one is built")
    INTEGRATION_UNPROVEN = ("integration_unproven",
        "An issue landed earlier, but the target no longer contains it. It is built again")
    LANDED_ISSUE_CHANGED = ("landed_issue_changed",
        "An issue was reworded after it landed, and is not built again", "Give it a new id")
    END_CONDITION_FAILED = ("end_condition_failed",
        "A `done_when` command fails before any work, as most should")
    END_CONDITION_NO_TESTS = ("end_condition_no_tests",
        "A `done_when` command ran no test before any work", "Check that it will prove something")
    END_CONDITION_NOT_RUN = ("end_condition_not_run",
        "A `done_when` command could not be run before any work", "Check the command and `setup`")
    DESIGN_LOOP_TOKENS = ("design_loop_tokens",
        "One design and its audit have used 5 million tokens, or 80% of the run's first budget",
        "`pause RUN` or `cancel RUN`")
    DESIGN_LOOP_CAP = ("design_loop_cap",
        "The design reached that many tokens, or its last round")
    REVIEW_SAME_THREAD = ("review_same_thread",
        "An audit or a review ran on its author's thread",
        "Give the role an agent that starts a thread of its own")
    READ_ONLY_WROTE = ("read_only_wrote",
        "A read-only role changed its checkout. None of that lands",
        "The detail names the ref, if the change could be saved")
    UNIT_CHECK_OVERRIDE = ("unit_check_override",
        "`CRW_UNIT_CHECK_MODEL` or `CRW_UNIT_CHECK_EFFORT` replaced a configured field", "Unset the variable")
    FLAKY = ("flaky",
        "Verification failed, and then passed on the same tree", "Fix the test")
    IGNORED_WORK = ("ignored_work",
        "An ignore rule hides files that the executor wrote in its regions. They are saved, but do not land",
        "Name each file as a region, or change the rule")
    TEARDOWN_FAILED = ("teardown_failed",
        "`teardown` failed after a verification", "Stop what it left running")
    NOTIFY_FAILED = ("notify_failed",
        "The [`notify`](configuration.md#notifications) command failed while the run was live",
        "Fix it; `doctor` looks for its program")
    CHECKS_NONE = ("checks_none",
        "The merge was requested although no check had reported on the pull request")
    LAND_OUT_OF_SCOPE = ("land_out_of_scope",
        "The head given to `land` changes paths outside the issue's regions")
    LAND_AUTHORS_UNNAMED = ("land_authors_unnamed",
        "`land` was given no author", "`land --author THREAD`")
    LAND_AUTHOR_UNOBSERVED = ("land_author_unobserved",
        "An author's thread was not found, so its model is unknown")
    LAND_AUTHOR_PAIR_UNRECORDED = ("land_author_pair_unrecorded",
        "Because of that, no model and effort are recorded for the head")
    # fmt: on


class RunWarning(Model):
    reason: WarningReason
    detail: str
