"""What the close and the pull request have produced."""

from dataclasses import dataclass, field

from crwd.journal.events import AnyEvent, PullRequestOpened, WorkSaved
from crwd.journal.step_types import CloseStep, CommitStep, ReportStep
from crwd.model.records import SavedWork
from crwd.policy.final_gate import CloseReport, CloseResult
from crwd.policy.merge_readiness import PullRequest


@dataclass
class CloseState:
    result: CloseResult | None = None
    report: CloseReport | None = None
    pull_request: PullRequest | None = None
    # Unlanded work that belongs to no node, such as a correction.
    saved: list[SavedWork] = field(default_factory=list)

    def apply_event(self, event: AnyEvent) -> None:
        if event.node:
            return
        match event:
            case CloseStep(result):
                self.result = result
                self.saved = [work for work in self.saved if work.commit != result.tip]
            case ReportStep(report):
                self.report = report
            case PullRequestOpened(pull_request):
                self.pull_request = pull_request
            case WorkSaved(work):
                self.saved.append(work)
            case CommitStep(commit):
                self.saved.append(SavedWork(why="correction", ref=commit.ref, commit=commit.commit))
