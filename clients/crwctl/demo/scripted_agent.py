"""The demo's agent. It replays script.toml through the `command` backend, and calls no model.

Usage: scripted_agent.py DELAY_SCALE, where DELAY_SCALE multiplies its delays.
"""

import json
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

type Json = dict[str, Any]

SCRIPT = tomllib.loads(Path(__file__).with_name("script.toml").read_text())
DEFAULT_DELAY_SECONDS = 0.5


def handle_explore(_: None) -> Json:
    evidence = ["spend/expense.py:9: amounts are whole cents"]
    return {
        "answer": "Amounts are cents.",
        "evidence": evidence,
        "verified": evidence,
        "inferred": [],
        "unknown": [],
    }


def handle_design(_: None) -> Json:
    decision = {
        "id": "cents",
        "change": "Text is parsed where it enters. Everything else works on dates and whole cents.",
        "evidence": ["spend/expense.py: an Expense holds a date and an int"],
        "alternatives": ["Keep amounts as floats"],
        "assumptions": ["A statement has one currency"],
    }
    issues = [
        {
            "node": node,
            "size_fit": "executor",
            "size_reason": "One function and its test.",
            "edit_regions": list(change["files"]),
            "approach": change["summary"],
            "tests_first": [path for path in change["files"] if path.startswith("tests/")],
            "done_condition": "Its test passes.",
            "decision_refs": [decision["id"]],
            "order_after": [],
            "sub_tasks": None,
        }
        for node, change in SCRIPT.items()
    ]
    return {
        "decisions": [decision],
        "issues": issues,
        "open_questions": [],
        "risks": [],
        "dispositions": None,
    }


def handle_audit(_: None) -> Json:
    return {"verdict": "approved", "findings": [], "summary": "Each issue has its regions and a test."}


def handle_build(node: str) -> Json:
    change = SCRIPT[node]
    if bug := _find_unfixed_bug(node):
        file = Path(bug["file"])
        file.write_text(file.read_text().replace(bug["buggy_code"], bug["fixed_code"]))
        change = bug
    _append_to_files(change["files"])
    return {
        "outcome": "ready_for_review",
        "files": list(SCRIPT[node]["files"]),
        "verification": [],
        "summary": change["summary"],
        "gap": None,
        "research_question": None,
        "plan_mismatch": None,
    }


def handle_review(node: str) -> Json:
    if not (bug := _find_unfixed_bug(node)):
        return {"verdict": "verified", "findings": [], "summary": "It meets the criteria."}
    preceding_text, _, _ = Path(bug["file"]).read_text().partition(bug["buggy_code"])
    finding = {
        "severity": "P1",
        "impact": "criterion_unmet",
        "file": bug["file"],
        "line": preceding_text.count("\n") + 1,
        "text": bug["finding"],
    }
    return {"verdict": "needs_changes", "findings": [finding], "summary": bug["finding"]}


def handle_crosscheck(_: None) -> Json:
    return {"verdict": "verified", "findings": [], "summary": "The parts fit together."}


def handle_reflect(_: None) -> Json:
    return {"verdict": "ALIGNED", "misaligned": []}


def _find_unfixed_bug(node: str) -> Json | None:
    bug: Json | None = SCRIPT[node].get("bug")
    if bug and (file := Path(bug["file"])).exists() and bug["buggy_code"] in file.read_text():
        return bug
    return None


def _append_to_files(text_by_path: dict[str, str]) -> None:
    for path, text in text_by_path.items():
        with open(path, "a") as file:
            file.write(text)


HANDLERS: dict[str, Callable[[Any], Json]] = {
    "explore": handle_explore,
    "design": handle_design,
    "audit": handle_audit,
    "build": handle_build,
    "review": handle_review,
    "crosscheck": handle_crosscheck,
    "reflect": handle_reflect,
}


def handle_request(request: Json, delay_scale: float) -> Json:
    kind, node = request["kind"], request["node"]
    if kind not in HANDLERS:
        return {"status": "refused", "detail": f"The demo's script has no handler for call kind {kind!r}."}
    time.sleep(delay_scale * (SCRIPT[node]["seconds"] if kind == "build" else DEFAULT_DELAY_SECONDS))
    thread = request["thread"] or f"scripted/{request['step']}"
    return {"status": "completed", "output": HANDLERS[kind](node), "thread": thread, "tokens": 0}


if __name__ == "__main__":
    print(json.dumps(handle_request(json.load(sys.stdin), delay_scale=float(sys.argv[1]))))
