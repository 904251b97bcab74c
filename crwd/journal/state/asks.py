"""What a run has asked its owner, and the answers."""

from dataclasses import dataclass, field

from crwd.journal.events import AnyEvent, AskAnswered, AskOpened
from crwd.model.records import Answer, Ask
from crwd.policy.questions import format_questions


@dataclass
class AskState:
    id: str
    node: str | None
    ask: Ask
    received_answers: list[Answer] = field(default_factory=list)
    # The answer that closed it. One that leaves a question unanswered does not.
    answer: Answer | None = None
    # By digest.
    question_answers: dict[str, str] = field(default_factory=dict)
    replaced_by: str | None = None

    @property
    def is_open(self) -> bool:
        return not self.answer and not self.replaced_by

    @property
    def is_configuration(self) -> bool:
        """Whether answering it reloads the roles."""
        return self.ask.kind == "configuration"

    @property
    def open_questions(self) -> dict[str, str]:
        questions = self.ask.questions
        return {digest: text for digest, text in questions.items() if digest not in self.question_answers}

    @property
    def open_text(self) -> str:
        """Its text, without the questions that are answered."""
        return format_questions(self.open_questions) or self.ask.text

    def apply_answer(self, answer: Answer) -> None:
        """`answer.text` applies to every open question that has no part of its own."""
        self.received_answers.append(answer)
        for digest in self.open_questions:
            if text := answer.parts.get(digest, answer.text).strip():
                self.question_answers[digest] = text
        if not self.open_questions:
            self.answer = answer


class Asks(dict[str, AskState]):
    """By id. Only the newest ask of its kind for a node, or for the run, can be answered."""

    def __init__(self) -> None:
        self.by_seq: dict[int, AskState] = {}
        self._newest: dict[tuple[str | None, str], AskState] = {}

    def apply_event(self, event: AnyEvent) -> None:
        match event:
            case AskOpened(ask):
                opened = AskState(f"ask-{len(self) + 1}", event.node, ask)
                if (previous := self._newest.get((event.node, ask.kind))) and previous.is_open:
                    previous.replaced_by = opened.id
                self[opened.id] = self.by_seq[event.seq] = self._newest[event.node, ask.kind] = opened
            case AskAnswered(answer):
                self[answer.ask].apply_answer(answer)

    def collect_questions(self) -> dict[str, str]:
        """Return the design's questions, by digest."""
        return {digest: text for state in self.values() for digest, text in state.ask.questions.items()}

    def collect_answers(self) -> dict[str, str]:
        """Return the answers to the design's questions, by digest."""
        return {digest: text for state in self.values() for digest, text in state.question_answers.items()}

    def collect_unanswered_questions(self) -> dict[str, str]:
        answers = self.collect_answers()
        return {digest: text for digest, text in self.collect_questions().items() if digest not in answers}
