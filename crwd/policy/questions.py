"""The routing of a design's open questions to explorers or to the owner."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from crwd.model.agent_outputs import Exploration, OpenQuestion
from crwd.model.base import Model, compute_digest

MAX_EXPLORERS = 6
MAX_CONCURRENT_EXPLORERS = 3


class ExplorationResult(Model):
    """An explorer's result for `question`. If `answer` is None, `calls` names the two calls that failed."""

    digest: str
    question: str
    answer: Exploration | None
    calls: tuple[str, ...]
    tokens: int


class QuestionRouting(Model):
    id: str
    question: str
    files_needed: tuple[str, ...]
    # An "authority" question goes to the owner immediately, an "over_cap" one after the design is approved.
    to: Literal["spawned", "reused", "authority", "over_cap", "asked_in_run", "answered_by_orchestrator"]
    digest: str
    explored: ExplorationResult | None = None
    owner_answer: str | None = None

    @property
    def is_answered(self) -> bool:
        return self.owner_answer is not None or bool(self.explored and self.explored.answer)


def compute_question_digest(question: str) -> str:
    """Digest only the words of `question`, because the owner's answer is valid at every commit."""
    return compute_digest(question.split())[:12]


def format_questions(questions: Mapping[str, str]) -> str:
    """Return the text of an ask: each of `questions` after its digest."""
    return "\n".join(f"{digest}: {question}" for digest, question in questions.items())


def route_questions(
    questions: Iterable[OpenQuestion],
    *,
    head: str | None,
    explored: Mapping[str, ExplorationResult],
    explorer_count: int,
    asked_digests: Collection[str],
    owner_answers: Mapping[str, str],
) -> list[QuestionRouting]:
    """Return one routing for each distinct question.

    `head` is the commit of a re-plan, or None for the first design; a result in `explored` is reused only at
    the commit that it was produced for. `explorer_count` is the number of the run's explorers so far, and
    `asked_digests` are those of the questions already sent to the owner.
    """
    questions_by_digest = {compute_question_digest(question.question): question for question in questions}
    routes = []
    for digest, question in questions_by_digest.items():
        explorer_digest = compute_digest(digest, head)[:12] if head else digest
        route = QuestionRouting(
            id=question.id,
            question=question.question,
            files_needed=question.files_needed,
            to="over_cap",
            digest=digest,
        )
        update: dict[str, object] = {}
        if digest in owner_answers:
            update = {"to": "answered_by_orchestrator", "owner_answer": owner_answers[digest]}
        elif digest in asked_digests:
            update = {"to": "asked_in_run"}
        elif question.scope.strip().lower().startswith("authority:"):
            update = {"to": "authority"}
        elif explorer_digest in explored:
            update = {"to": "reused", "digest": explorer_digest, "explored": explored[explorer_digest]}
        elif explorer_count < MAX_EXPLORERS:
            update = {"to": "spawned", "digest": explorer_digest}
            explorer_count += 1
        routes.append(route.model_copy(update=update))
    return routes
