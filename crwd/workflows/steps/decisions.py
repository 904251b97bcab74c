"""The record of each decision to pay for a call, or not to."""

from crwd.journal.replay import StepScope
from crwd.journal.step_results import SpawnDecision
from crwd.journal.step_types import DecisionStep


def record_decision(steps: StepScope, decision: SpawnDecision) -> None:
    steps.create_scope(decision.rule).record_result(DecisionStep, decision)
