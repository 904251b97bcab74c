from crwd.journal import events
from crwd.model.records import Answer, Ask
from tests.journal.state.payloads import ESCALATION


def open_ask(journal, kind="design", node=None, **questions):
    seq = journal.add_event(events.AskOpened, Ask(kind=kind, text="", questions=questions), node=node)
    return journal.state.asks.by_seq[seq]


def test_ask_replaces_only_open_ask_of_same_kind_and_node(journal, state):
    answered = open_ask(journal)
    journal.add_event(events.AskAnswered, Answer(ask="ask-1"))
    replaced = open_ask(journal)
    other_kind, other_node, newest = open_ask(journal, "land"), open_ask(journal, node="a"), open_ask(journal)
    assert [ask for ask in state.asks.values() if ask.is_open] == [other_kind, other_node, newest]
    assert (answered.replaced_by, replaced.replaced_by, other_node.node) == (None, "ask-5", "a")


def test_question_has_its_own_answer_or_else_that_of_its_ask(journal, state):
    ask = open_ask(journal, first="A?", second="B?", blank="C?")
    assert (state.asks.collect_questions(), state.asks.collect_answers()) == (ask.ask.questions, {})
    journal.add_event(
        events.AskAnswered, Answer(ask=ask.id, text="All.", parts={"first": "A.", "blank": " "})
    )
    assert state.asks.collect_answers() == {"first": "A.", "second": "All."}


def test_configuration_ask_is_not_awaited_after_end(journal, state):
    asks = open_ask(journal, "land"), open_ask(journal, "land"), open_ask(journal, "configuration")
    assert list(map(state.is_awaiting, asks)) == [False, True, True]
    journal.add_event(events.RunEscalated, ESCALATION)
    assert list(map(state.is_awaiting, asks)) == [False, True, False]
