"""A design's open questions: explorers answer those about the repository, and the owner the rest."""

from collections.abc import Sequence

from crwd.journal.events import AskOpened, ExplorationRecorded, ExplorerSpawned
from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.state import RunState
from crwd.journal.step_results import Routing, SpawnDecision
from crwd.journal.step_types import AskOwnerStep, DecisionStep, RecordExplorationsStep, RouteStep
from crwd.model.agent_outputs import Design
from crwd.model.base import EMPTY
from crwd.model.records import Ask
from crwd.policy.questions import MAX_CONCURRENT_EXPLORERS, QuestionRouting, format_questions, route_questions
from crwd.workflows.context import WorkflowContext
from crwd.workflows.design.request import DesignRequest
from crwd.workflows.steps.exploration import Question, explore_questions


def answer_questions(
    context: WorkflowContext, steps: StepScope, state: RunState, design: Design, request: DesignRequest
) -> list[QuestionRouting]:
    if not design.open_questions:
        return []

    def choose_routes(attempt: StepAttempt) -> Routing:
        state.load_new_events()
        routes = route_questions(
            design.open_questions,
            head=request.head if request.replan else None,
            explored=state.design.explorations,
            explorer_count=state.design.explorer_count,
            asked_digests=state.asks.collect_questions(),
            owner_answers=state.asks.collect_answers(),
        )
        for route in routes:
            attempt.buffer_event(DecisionStep, _to_decision(route))
            if route.to == "spawned":
                attempt.buffer_event(ExplorerSpawned, EMPTY)
        return Routing(routes=tuple(routes))

    routes = steps.run_step(RouteStep, design.open_questions, choose_routes).routes
    questions = [
        Question(route.digest, route.question, route.files_needed)
        for route in routes
        if route.to == "spawned"
    ]
    results = explore_questions(context, steps, questions, request.head, MAX_CONCURRENT_EXPLORERS)

    def record_explorations(attempt: StepAttempt) -> None:
        for result in results:
            if result.answer:
                attempt.buffer_event(ExplorationRecorded, result)

    steps.run_step_once(RecordExplorationsStep, record_explorations)
    by_digest = {result.digest: result for result in results}
    return [
        route.model_copy(update={"explored": by_digest.get(route.digest, route.explored)}) for route in routes
    ]


def open_owner_ask(steps: StepScope, state: RunState, routes: Sequence[QuestionRouting]) -> None:
    """Ask without blocking. Only the newest ask can be answered, so it repeats the unanswered questions."""

    def open_ask(attempt: StepAttempt) -> None:
        unanswered = state.load_new_events().asks.collect_unanswered_questions()
        buffer_owner_ask(attempt, unanswered | {route.digest: route.question for route in routes})

    if routes:
        steps.run_step_once(AskOwnerStep, open_ask)


def buffer_owner_ask(attempt: StepAttempt, questions: dict[str, str]) -> None:
    ask = Ask(kind="design_question", text=format_questions(questions), questions=questions)
    attempt.buffer_event(AskOpened, ask)


def _to_decision(route: QuestionRouting) -> SpawnDecision:
    if route.to == "spawned":
        return SpawnDecision(rule="open_question", decision="spawn", subject=route.question)
    if route.to == "asked_in_run":
        return SpawnDecision(rule="open_question", decision="skip", subject=route.question)
    return SpawnDecision(
        rule="open_question", decision="reuse" if route.is_answered else "owner", subject=route.question
    )
