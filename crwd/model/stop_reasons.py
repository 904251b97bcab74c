"""Every reason for which a run or a node stops, with its policy.

`policy.recovery` applies a row, `views.next_actions` offers its remedies, and `make docs` writes it into
docs/states.md. A new reason needs a row here and a `StopError` where it is detected.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Self

from crwd.model.stop_policy import AutomaticAction, Category, NextAction, Remedy, RetryPolicy, StopPolicy

_RUN, _AGENT, _HOST, _DESIGN = Category.RUN, Category.AGENT, Category.HOST, Category.DESIGN
_CHANGE, _CLOSE, _PULL_REQUEST = Category.CHANGE, Category.CLOSE, Category.PULL_REQUEST
_PAUSE, _HOLD, _ESCALATE = AutomaticAction.PAUSE, AutomaticAction.HOLD, AutomaticAction.ESCALATE

_CONFIGURED = RetryPolicy()
_AT_RESET = RetryPolicy((1,) * 24, requires_reset_time=True)
_OUTAGE = RetryPolicy((5, 15, 30, 60, 120, 300, 300, 600, 600, 1200))

_RESUME = NextAction(Remedy.RESUME)
_RERUN = NextAction(Remedy.RUN)
_RETRY = NextAction(Remedy.RETRY)
_RECONFIGURE = NextAction(Remedy.ANSWER, "Fix the cause (see crwctl role), then")
_RESTORE = NextAction(Remedy.ANSWER, "To restore the executor's work and review it")
_LAND_BY_HAND = NextAction(Remedy.LAND, "Or finish the work yourself, then")
_LAND_FIXED = NextAction(Remedy.LAND, "Fix the head, then")
_ADD_FIX_ISSUE = NextAction(Remedy.RUN, "Add an issue that fixes the failure, then")
_RESTORE_JOURNAL = NextAction(Remedy.RUN, "Restore the journal, or reset the target, then")


class StopReason(StrEnum):
    policy: StopPolicy

    def __new__(
        cls,
        code: str,
        category: Category,
        action: AutomaticAction,
        meaning: str,
        next_actions: Sequence[NextAction],
        retry: RetryPolicy | None = None,
        ask: str | None = None,
    ) -> Self:
        reason = str.__new__(cls, code)
        reason._value_ = code
        reason.policy = StopPolicy(category, action, meaning, tuple(next_actions), retry, ask)
        return reason

    # fmt: off
    PAUSED = ("paused", _RUN, _PAUSE,
        "The owner paused the run", [_RESUME])
    BUDGET_EXHAUSTED = ("budget_exhausted", _RUN, _PAUSE,
        "The run has used its token budget", [NextAction(Remedy.RAISE_BUDGET)])
    EDIT_OVERLAP = ("edit_overlap", _RUN, AutomaticAction.WAIT,
        "Another node, which the detail names, holds its regions. It starts when that node ends", ())
    PREDECESSOR_NOT_LANDED = ("predecessor_not_landed", _RUN, AutomaticAction.BLOCK,
        "A node that it comes after escalated, or was reverted", [NextAction(Remedy.RETRY, "For that node")])
    ACTOR_FAILED = ("actor_failed", _RUN, _HOLD,
        "crwd itself failed four times. The daemon's log has the traceback", [_RESUME])
    CANCELLED = ("cancelled", _RUN, AutomaticAction.CANCEL,
        "The owner cancelled the run", [_RETRY, _RERUN])
    EPOCH_LOST = ("epoch_lost", _RUN, AutomaticAction.STOP,
        "A run with `--take-over` replaced it", [NextAction(Remedy.WAIT, "To follow the new run")])

    QUOTA = ("quota", _AGENT, _HOLD,
        "The agent's quota is exhausted. Other calls to that backend wait for its reset too",
        [_RESUME], _AT_RESET)
    UNAVAILABLE = ("unavailable", _AGENT, _HOLD,
        "The agent failed, was killed or could not reach its service", [_RESUME], _CONFIGURED)
    TIME_LIMIT = ("time_limit", _AGENT, _HOLD,
        "A call exceeded `call_timeout`", [_RESUME])
    REFUSED = ("refused", _AGENT, _HOLD,
        "The agent cannot run: no login, an unknown model or a missing program",
        [_RECONFIGURE, NextAction(Remedy.TAKE_OVER, "If it lacks a variable, such as a key, set that, then")])
    DISPATCH_UNKNOWN = ("dispatch_unknown", _AGENT, _HOLD,
        "A call's process is gone, and left neither a result nor a thread",
        [NextAction(Remedy.RECOVER, "For a node's executor, inspect its checkout, then"),
         _RESUME])
    NULL_MODEL = ("null_model", _AGENT, _HOLD,
        "No valid output came. An executor's research is held; a draft, a design or a reflection escalates",
        [_RESUME, _RERUN])
    UNIT_CHECK_QUOTA = ("unit_check_quota", _AGENT, _HOLD,
        "The reviewer's quota is exhausted, and so is any fallback's", [_RESUME], _AT_RESET)
    UNIT_CHECK_NO_ANSWER = ("unit_check_no_answer", _AGENT, _HOLD,
        "The review was interrupted. One that timed out or vanished is not retried", [_RESUME], _CONFIGURED)
    UNIT_CHECK_INVALID = ("unit_check_invalid", _AGENT, _HOLD,
        "The review was invalid twice, or its context overflowed", [_RECONFIGURE])
    UNIT_CHECK_TOOL_FAILED = ("unit_check_tool_failed", _AGENT, _HOLD,
        "The reviewer cannot run as configured", [_RECONFIGURE])
    UNIT_CHECK_HEAD_MOVED = ("unit_check_head_moved", _AGENT, _HOLD,
        "An agent committed or switched branches in the checkout", [_RESTORE])
    UNIT_CHECK_TREE_MOVED = ("unit_check_tree_moved", _AGENT, _HOLD,
        "The checkout's files changed before the review. They are saved", [_RESTORE])
    UNIT_CHECK_WORKTREE_CHANGED = ("unit_check_worktree_changed", _AGENT, _HOLD,
        "The checkout's files changed during the review. They are saved", [_RESTORE])
    CROSSCHECK_REFUSED = ("crosscheck_refused", _AGENT, _HOLD,
        "The crosscheck's agent cannot run as configured", [_RECONFIGURE])

    DISK_FULL = ("disk_full", _HOST, _HOLD,
        "The disk that holds crwd's state is full", [NextAction(Remedy.RESUME, "Free some space, then")])
    HOST_ERROR = ("host_error", _HOST, _HOLD,
        "git or the file system failed. A git timeout is not retried", [_RESUME], _CONFIGURED)
    RUN_FILES_MISSING = ("run_files_missing", _HOST, _HOLD,
        "The run's directory or its environment file was deleted. `cancel` saves the work that is left",
        [NextAction(Remedy.TAKE_OVER, "Save the work that is left, and start again")])
    BASE_RED = ("base_red", _HOST, _HOLD,
        "The target fails `setup` or `verify` before any change. `resume` does not check it again",
        [NextAction(Remedy.TAKE_OVER, "If the plan's commands are wrong, fix them, then"),
         NextAction(Remedy.SYNC, "If the code is wrong, commit a fix to the base, then"),
         NextAction(Remedy.RESUME, "After the sync, or to build on the target as it is")])
    VERIFY_UNAVAILABLE = ("verify_unavailable", _HOST, _HOLD,
        "Verification's program is missing, the disk is full, or a signal ended it. Only the last is "
        "retried. A command that starts with a script which the tree lacks is a plain failure",
        [_RESUME], _CONFIGURED)
    SETUP_FAILED = ("setup_failed", _HOST, _HOLD,
        "`setup` failed twice in an agent's checkout", [_RESUME], _CONFIGURED)
    WORK_UNSAVEABLE = ("work_unsaveable", _HOST, _HOLD,
        "The checkout holds what git cannot save, such as a nested repository",
        [NextAction(Remedy.RESUME, "Turn the paths in the detail into ordinary files, then")])
    TARGET_CHECKED_OUT = ("target_checked_out", _HOST, _HOLD,
        "The target is checked out, rebased or bisected in a working tree",
        [NextAction(Remedy.RESUME, "Switch to another branch, then")])
    TARGET_MISSING = ("target_missing", _HOST, _HOLD,
        "The target was deleted", [NextAction(Remedy.RESUME, "Create the branch again, then")])
    TARGET_MOVING = ("target_moving", _HOST, _HOLD,
        "Another process moved the target during five consecutive landings", [_RESUME])

    DRAFT_INVALID = ("draft_invalid", _DESIGN, _ESCALATE,
        "The architect drafted no valid plan in three rounds",
        [NextAction(Remedy.DRAFT, "Narrow the goal, then")])
    DESIGN_AUDIT_ROUNDS = ("design_audit_rounds", _DESIGN, _ESCALATE,
        "The critic approved no design in three rounds", [NextAction(Remedy.RUN, "Clarify the plan, then")])
    REPLAN_LIMIT = ("replan_limit", _DESIGN, _ESCALATE,
        "There was a reason for a fourth re-plan", [_RERUN])
    SIZE_SPLIT = ("size_split", _DESIGN, _ESCALATE,
        "The architect found the issue too large for one executor",
        [NextAction(Remedy.RUN, "Split the issue in the plan, then")])

    BLOCKED_SCOPE = ("blocked_scope", _CHANGE, _ESCALATE,
        "The executor needs files outside its regions", [NextAction(Remedy.RETRY_WITH_PATHS), _LAND_BY_HAND])
    RESEARCH_LIMIT = ("research_limit", _CHANGE, _ESCALATE,
        "The executor requested research more than twice on one tier", [_RETRY, _LAND_BY_HAND])
    TIERS_EXHAUSTED = ("tiers_exhausted", _CHANGE, _ESCALATE,
        "Neither executor tier delivered the issue", [_RETRY, _LAND_BY_HAND])
    UNIT_CHECK_CARRIED = ("unit_check_carried", _CHANGE, _ESCALATE,
        "The review still needs changes after two fixes", [_RETRY, _LAND_BY_HAND], None, "land")
    PREMERGE_BLOCKED = ("premerge_blocked", _CHANGE, _ESCALATE,
        "The last review verified the head, but with a blocking finding", [_RETRY, _LAND_BY_HAND])
    VERIFICATION_MISSING = ("verification_missing", _CHANGE, _ESCALATE,
        "A head reached acceptance without a pass. This is a bug in crwd", [_RETRY, _LAND_BY_HAND])
    JUDGMENT_MISSING = ("judgment_missing", _CHANGE, _ESCALATE,
        "A head reached acceptance without a review of its tree. This is a bug in crwd",
        [_RETRY, _LAND_BY_HAND])
    LAND_CONFLICT = ("land_conflict", _CHANGE, _ESCALATE,
        "The head conflicts with the target. In a lane: the merge still conflicts or fails after two repairs",
        [_RETRY, _LAND_BY_HAND])
    LAND_VERIFICATION_FAILED = ("land_verification_failed", _CHANGE, _ESCALATE,
        "The head given to `land` changes nothing, or fails alone or merged", [_LAND_FIXED])
    LAND_REVIEW_NEEDS_CHANGES = ("land_review_needs_changes", _CHANGE, _ESCALATE,
        "The review blocks the head given to `land`. The fix packet has the next command", [_LAND_FIXED])
    LAND_FIX_ROUNDS = ("land_fix_rounds", _CHANGE, _ESCALATE,
        "The review still blocks it after two fix rounds", [_LAND_FIXED, _RERUN], None, "land_fix_rounds")
    SYNC_CONFLICT = ("sync_conflict", _CHANGE, _ESCALATE,
        "The base conflicts with the target",
        [NextAction(Remedy.SYNC, "Merge the base into the target yourself, then")])
    SYNC_VERIFICATION_FAILED = ("sync_verification_failed", _CHANGE, _ESCALATE,
        "Merged with the base, the target fails `verify`", [NextAction(Remedy.SYNC, "Fix the cause, then")])

    LANDING_LOST = ("landing_lost", _CLOSE, _ESCALATE,
        "The target no longer has a change that landed, under any commit",
        [NextAction(Remedy.RUN, "To build what is missing again")])
    BASE_REWOUND = ("base_rewound", _CLOSE, _HOLD,
        "The target contains changes that were dropped from the base, which merging it would restore",
        [NextAction(Remedy.RESUME, "After rebasing the target, or to deliver it as it is")])
    FINAL_GATE_TEST_FAILED = ("final_gate_test_failed", _CLOSE, _ESCALATE,
        "A required command fails at the target's tip", [_ADD_FIX_ISSUE])
    QA_FAILED = ("qa_failed", _CLOSE, _ESCALATE,
        "QA's verdict is `REVISE` or `FAIL`", [_ADD_FIX_ISSUE])
    QA_INCONCLUSIVE = ("qa_inconclusive", _CLOSE, _ESCALATE,
        "QA captured no valid evidence",
        [NextAction(Remedy.RUN, "Set the `sandbox` that the product needs, then")])
    FINAL_GATE_UNSETTLED = ("final_gate_unsettled", _CLOSE, _ESCALATE,
        "QA gave no valid output in three rounds, or the target moved during four closes", [_RERUN])
    CROSSCHECK_PENDING = ("crosscheck_pending", _CLOSE, _ESCALATE,
        "The crosscheck needs changes, and one correction did not resolve them",
        [NextAction(Remedy.RUN, "Make an issue of the fix packet, then")])
    CROSSCHECK_NO_VERDICT = ("crosscheck_no_verdict", _CLOSE, _ESCALATE,
        "The crosscheck's output was invalid twice", [_RERUN])
    CROSSCHECK_FAILED = ("crosscheck_failed", _CLOSE, _ESCALATE,
        "The crosscheck's context overflowed, or it changed its checkout", [_RERUN])
    CLOSE_UNVERIFIED = ("close_unverified", _CLOSE, _ESCALATE,
        "The journal lacks the evidence of the close", [_RESTORE_JOURNAL])
    AUDIT_MISMATCH = ("audit_mismatch", _CLOSE, _ESCALATE,
        "The journal lacks the evidence of a landing", [_RESTORE_JOURNAL])
    REPLAN_CORRECTION = ("replan_correction", _CLOSE, _ESCALATE,
        "The milestone is closed, but departs from its design",
        [NextAction(Remedy.RUN, "Make issues of what the architect proposes, then")],
        None, "replan_correction")

    CHECKS_PENDING = ("checks_pending", _PULL_REQUEST, _HOLD,
        "A check run or commit status is unfinished, or GitHub does not show the push yet",
        [_RESUME], RetryPolicy((5, 10, 20, 40, *[60] * 10, *[120] * 10, *[300] * 66)))
    CHECKS_NONE = ("checks_none", _PULL_REQUEST, _HOLD,
        "No check has reported on the head",
        [NextAction(Remedy.RESUME, "If there is no CI, request the merge with a warning")],
        RetryPolicy((5, 10, 20, 40, 60)))
    CHECKS_FAILED = ("checks_failed", _PULL_REQUEST, _HOLD,
        "A check ended other than successful, neutral or skipped. A new commit on the target is closed again",
        [NextAction(Remedy.RESUME, "Run the check again, or commit a fix to the target, then")])
    GITHUB_RATE_LIMITED = ("github_rate_limited", _PULL_REQUEST, _HOLD,
        "A primary or secondary rate limit. No retry comes sooner than GitHub asks",
        [_RESUME], RetryPolicy((1, 120, 240, 480, 960, 1920)))
    GITHUB_UNAVAILABLE = ("github_unavailable", _PULL_REQUEST, _HOLD,
        "A network error or a 5xx response", [_RESUME], _OUTAGE)
    REMOTE_UNAVAILABLE = ("remote_unavailable", _PULL_REQUEST, _HOLD,
        "A network error, or git's timeout: 1 minute to list refs, 10 to transfer", [_RESUME], _OUTAGE)
    COMMENTS_UNRESOLVED = ("comments_unresolved", _PULL_REQUEST, _HOLD,
        "A review bot's comment is undecided",
        [NextAction(Remedy.RESUME, "Decide each with `pr comments`, then")])
    ROUND_LIMIT = ("round_limit", _PULL_REQUEST, _HOLD,
        "The review bots would need a third round",
        [NextAction(Remedy.RESUME, "Delete the review record, then")])
    REVIEW_RECORD_INVALID = ("review_record_invalid", _PULL_REQUEST, _HOLD,
        "The review record is malformed, or belongs to another pull request", [_RESUME])
    RECORD_UNWRITABLE = ("record_unwritable", _PULL_REQUEST, _HOLD,
        "The review record cannot be written", [_RESUME])
    HEAD_MOVED = ("head_moved", _PULL_REQUEST, _HOLD,
        "The target or the pull request is not at the closed commit. A target that moved is closed again",
        [NextAction(Remedy.RESUME, "Move the target to the commit to merge, then")])
    PUSH_REJECTED = ("push_rejected", _PULL_REQUEST, _HOLD,
        "The remote branch has other commits, or a rule protects it", [_RESUME])
    REMOTE_REFUSED = ("remote_refused", _PULL_REQUEST, _HOLD,
        "The remote refused git for another cause, such as missing access", [_RESUME])
    GITHUB_REFUSED = ("github_refused", _PULL_REQUEST, _HOLD,
        "GitHub refused a request for another cause, such as missing access", [_RESUME])
    GITHUB_TOKEN_MISSING = ("github_token_missing", _PULL_REQUEST, _HOLD,
        "There is no token", [_RESUME])
    GITHUB_TOKEN_REFUSED = ("github_token_refused", _PULL_REQUEST, _HOLD,
        "GitHub answered 401", [_RESUME])
    REMOTE_MISSING = ("remote_missing", _PULL_REQUEST, _HOLD,
        "The repository has no remote", [_RESUME])
    REMOTE_NOT_GITHUB = ("remote_not_github", _PULL_REQUEST, _HOLD,
        "The remote's URL is not `HOST/OWNER/NAME`", [_RESUME])
    BASE_MISSING = ("base_missing", _PULL_REQUEST, _HOLD,
        "The remote has no branch `pr_base`", [_RESUME])
    SAME_BRANCH = ("same_branch", _PULL_REQUEST, _HOLD,
        "The target is `pr_base` itself, on the same remote", [_RESUME])
    PR_NOT_OPEN = ("pr_not_open", _PULL_REQUEST, _ESCALATE,
        "The pull request was closed or merged at this head. No second one is opened", ())
    MILESTONE_NOT_CLOSED = ("milestone_not_closed", _PULL_REQUEST, _ESCALATE,
        "The journal has no reported close. Nothing is pushed", [_RERUN])
    FINAL_GATE_NOT_ACCEPTED = ("final_gate_not_accepted", _PULL_REQUEST, _ESCALATE,
        "The journal has no passed gate and crosscheck at the closed commit. Nothing is pushed", [_RERUN])
    # fmt: on
