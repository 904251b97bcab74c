"""The routing of a design's open questions."""

import pytest

from crwd.model.agent_outputs import Exploration, OpenQuestion
from crwd.policy.questions import MAX_EXPLORERS, ExplorationResult, compute_question_digest, route_questions

DIGEST = compute_question_digest("Which format?")
ANSWER = Exploration(answer="JSON.", evidence=(), verified=(), inferred=(), unknown=())


def route_texts(*texts, scope="Storage.", **facts):
    questions = [OpenQuestion(id="q", question=text, scope=scope, files_needed=()) for text in texts]
    defaults = {"head": None, "explored": {}, "explorer_count": 0, "asked_digests": (), "owner_answers": {}}
    return route_questions(questions, **defaults | facts)


def make_explored(digest, answer=ANSWER):
    return {digest: ExplorationResult(digest=digest, question="", answer=answer, calls=(), tokens=0)}


@pytest.mark.parametrize(
    ("facts", "expected_route", "is_answered"),
    [
        ({}, "spawned", False),
        ({"explorer_count": MAX_EXPLORERS}, "over_cap", False),
        ({"explored": make_explored(DIGEST)}, "reused", True),
        ({"explored": make_explored(DIGEST, answer=None)}, "reused", False),
        ({"scope": " Authority: licences", "explored": make_explored(DIGEST)}, "authority", False),
        ({"scope": "authority:", "asked_digests": [DIGEST]}, "asked_in_run", False),
        ({"asked_digests": [DIGEST], "owner_answers": {DIGEST: "JSON."}}, "answered_by_orchestrator", True),
    ],
)
def test_question_takes_first_applicable_route(facts, expected_route, is_answered):
    [route] = route_texts("Which format?", "Which\n format?", **facts)
    assert (route.to, route.digest, route.is_answered) == (expected_route, DIGEST, is_answered)


def test_spawned_explorers_count_towards_limit():
    routes = route_texts("A?", "B?", "C?", explorer_count=MAX_EXPLORERS - 2)
    assert [route.to for route in routes] == ["spawned", "spawned", "over_cap"]


def test_exploration_is_reused_only_for_same_question_and_commit():
    [first] = route_texts("A?", head="first")
    explored = make_explored(first.digest)
    same, other = route_texts("A?", "B?", head="first", explored=explored)
    [later] = route_texts("A?", head="second", explored=explored)
    assert (same.to, same.digest, other.to, later.to) == ("reused", first.digest, "spawned", "spawned")
