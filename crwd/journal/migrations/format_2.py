"""Format 2: each row stores all its values, and each (op, status) has one type of payload.

Format 1 left out a field that had its default. The shapes below record those defaults.
"""

import json
import sqlite3
from collections.abc import Callable
from typing import Any

type Payload = dict[str, Any]
type Upgrade = Callable[[Any], Any]


def _make_shape(defaults: Payload | None = None, /, **nested: Upgrade) -> Upgrade:
    """Return a function that adds `defaults` to an object, and applies `nested` to its non-null fields."""

    def upgrade_object(stored: Payload) -> Payload:
        value = stored | {name: default for name, default in (defaults or {}).items() if name not in stored}
        return value | {
            name: upgrade(value[name]) for name, upgrade in nested.items() if value[name] is not None
        }

    return upgrade_object


def _make_list(upgrade: Upgrade) -> Upgrade:
    return lambda items: list(map(upgrade, items))


def _make_mapping(upgrade: Upgrade) -> Upgrade:
    return lambda items: {key: upgrade(item) for key, item in items.items()}


def _make_nulls(*names: str) -> Payload:
    return dict.fromkeys(names)


def _make_lists(*names: str) -> Payload:
    return {name: [] for name in names}


_REGIONS = _make_list(_make_shape({"kind": "file", "symbol": None, "change": "edit", "exclusive": False}))
_ISSUE = _make_shape(
    {"description": "", **_make_lists("criteria", "done_when", "regions", "after", "closes")},
    regions=_REGIONS,
)
_MILESTONE = _make_shape(
    {"grade": "C2", **_make_lists("criteria", "surfaces", "required_commands")}, issues=_make_list(_ISSUE)
)
_PROJECT = _make_shape(
    {"verify_retries": 0, "sandbox": {}}
    | _make_nulls("base", "pr_base", "verify_jobs")
    | _make_lists("verify_node", "setup", "teardown", "copied", "keep", "shared", "pass_env"),
    sandbox=_make_shape({"network": False, "writable": []}),
)
_ROLE = _make_shape({"model": None, "effort": None, "command": []})
_LIMITS = _make_shape(
    {"lanes": 12, "verify_jobs": 2, "token_budget": 50_000_000}
    | {"call_timeout": 3600.0, "verify_timeout": 3600.0, "retry_delays": [1.0, 4.0, 12.0]}
)
_ESCALATION = _make_shape(
    {"findings": [], "sub_tasks_done": 0} | _make_nulls("source", "output", "ask", "fix"),
    fix=_make_shape(_make_nulls("fix_round", "land")),
)
_VERIFICATION = _make_shape(_make_nulls("failure", "output", "remembered_from"))
_CANDIDATE = _make_shape({"commit": None, "conflicts": []})
_QA = _make_shape({"captures": []})
_GATE = _make_shape({"qa": None}, verification=_VERIFICATION, qa=_QA)
_REVISION = _make_shape({"signal": None, "inherited": []})
_LANDING = _make_shape({"is_squashed": False} | _make_nulls("source_run", "fingerprint", "reverted_by"))
_MERGED_NODES = _make_list(_make_shape(landing=_LANDING))
_SAVED_WORK = _make_shape(_make_nulls("ref", "commit", "checkout"))
_SIGNAL = _make_shape({"reasons": [], "halt": None}, halt=_ESCALATION)
_CALL = _make_shape(
    {"detail": "", "turns": 0, "tokens": 0, "unmeasured": False}
    | _make_nulls("cause", "output", "thread", "retry_at"),
    role=_ROLE,
)
_RUN_SPEC = _make_shape(
    {"land": None, "retries": {}, "draft": None, "fork_point": None},
    project=_PROJECT,
    land=_make_shape({"authors": [], "fix_round": 0, "syncs": False}),
    retries=_make_mapping(
        _make_shape({"base": None, "note": None, "allow": [], "description": ""}, escalation=_ESCALATION)
    ),
)


def _upgrade_call(stored: Payload) -> Payload:
    """Format 1 kept only a call's total of tokens."""
    call: Payload = _CALL(stored)
    classified = {"model": None, "input_tokens": 0, "cached_tokens": 0, "output_tokens": 0, "cost_usd": None}
    return call | {"usage": [classified | {"unclassified_tokens": call["tokens"]}] if call["tokens"] else []}


def _upgrade_run_spec(stored: Payload) -> Payload:
    """Format 1 had one type for all kinds of run, with a flag for each kind."""
    spec: Payload = _RUN_SPEC(stored)
    goal, land = spec.pop("draft"), spec.pop("land")
    if not goal and not land:
        return spec | {"kind": "milestone"}
    for name in ("cap", "design", "retries"):
        del spec[name]
    if goal:
        repo = spec["project"]["repo"]
        del spec["plan_file"], spec["milestone"], spec["project"], spec["fork_point"]
        return spec | {"kind": "draft", "goal": goal, "repo": repo}
    if land.pop("syncs"):
        return spec | {"kind": "sync", "head": land["head"]}
    return spec | {"kind": "land", "land": land}


def _upgrade_merge_outcome(stored: Payload) -> Payload:
    """Format 1 told the outcomes apart by which optional fields were set."""
    if not (rejection := stored.get("rejection")):
        return {"outcome": "landed"}
    candidate = _CANDIDATE(rejection["candidate"])
    if failed := rejection.get("verification"):
        return {
            "outcome": "verification_failed",
            "candidate": candidate,
            "verification": _VERIFICATION(failed),
        }
    return {"outcome": "conflict" if candidate["conflicts"] else "target_rewritten", "candidate": candidate}


def _upgrade_replan_input(stored: Payload) -> Any:
    """Drop the owner's answers, which the rows of the asks also hold."""
    defaults = {"tip": ""} | _make_lists("mismatches", "integrated", "started")
    kept = {name: value for name, value in stored.items() if name != "owner_answers"}
    return _make_shape(defaults, integrated=_MERGED_NODES)(kept)


_CALL_STEPS = "audit", "build", "capture", "design", "draft", "explore", "judgment", "redraft", "reflect"
_CALL_STATUSES = "completed", "null_model", "held", "refused", "unknown", "superseded"
_STEP_UPGRADES: dict[str, Upgrade] = dict.fromkeys(_CALL_STEPS, _upgrade_call) | {
    "accept": _make_shape({"verify_edits": []}),
    "bind": _upgrade_replan_input,
    "captures": _QA,
    "check": _make_shape(calls=_make_list(_upgrade_call)),
    "close": _make_shape({"corrected": False}, gate=_GATE),
    "commit": _make_shape({"out_of_scope": []}),
    "earlier": _make_shape(revision=_REVISION),
    "gate": _GATE,
    "land": _upgrade_merge_outcome,
    "merge": _CANDIDATE,
    "merge_request": _make_shape({"repeated": False}),
    "opinion": _make_shape(_make_nulls("review", "stop"), stop=_ESCALATION),
    "qa": _QA,
    "reuse": _make_shape(_make_lists("integrated", "unproven", "reused_ids"), integrated=_MERGED_NODES),
    "route": _make_shape(
        {"routes": []}, routes=_make_list(_make_shape(_make_nulls("explored", "owner_answer")))
    ),
    "snapshot": _make_shape({"out_of_scope": []}),
    "submit": _make_shape(authors=_make_list(_make_shape(_make_nulls("model", "effort")))),
    "verdict": _make_shape({"design_rules": []} | _make_nulls("architect_thread", "critic_thread")),
    "verify": _VERIFICATION,
}
_UPGRADES: dict[tuple[str, str], Upgrade] = {
    **{(op, "completed"): upgrade for op, upgrade in _STEP_UPGRADES.items()},
    **{("call", status): _upgrade_call for status in _CALL_STATUSES},
    **{("run", status): _ESCALATION for status in ("escalated", "cancelled", "stopped")},
    **{("saved", status): _SAVED_WORK for status in ("pinned", "left")},
    **{("signal", status): _SIGNAL for status in ("continue", "refresh", "halt")},
    ("ask", "answered"): _make_shape({"text": "", "parts": {}}),
    ("ask", "opened"): _make_shape({"questions": {}}),
    ("checkout", "ready"): _SAVED_WORK,
    ("hold", "raised"): _make_shape({"lifted_by": "resume"} | _make_nulls("source", "until", "thread")),
    ("ledger", "revised"): _REVISION,
    ("node", "escalated"): _ESCALATION,
    ("node", "landed"): _LANDING,
    ("plan", "revised"): _make_shape(milestone=_MILESTONE),
    ("release", "granted"): _make_shape(
        _make_nulls("revision", "design_digest", "entry"), issue=_ISSUE, regions=_REGIONS
    ),
    ("run", "started"): _upgrade_run_spec,
    ("settings", "taken"): _make_shape(
        roster=_make_shape({"unit_check_overrides": {}}, roles=_make_mapping(_ROLE)), limits=_LIMITS
    ),
    ("turn", "move"): _make_shape(landings=_make_mapping(_LANDING)),
}

# What format 1 left to be inferred from a step's name, or from other rows.
_STATEMENTS = (
    # A slot names the path that holds it. That of a background job has none.
    """UPDATE rows SET path = CASE
        WHEN step LIKE 'lane/%' THEN substr(step, 1, 4 + instr(substr(step, 6), '/'))
        WHEN step LIKE 'design/conditions/%' THEN 'design/conditions'
        ELSE substr(step, 1, instr(step, '/') - 1)
    END
    WHERE (op = 'turn' AND status != 'returned' AND step NOT LIKE 'aside-%') OR op = 'pass'""",
    # The close moves the target from its correction's parent to the correction.
    """UPDATE rows SET data = (
        SELECT json_object(
            'tip', json_extract(correction.data, '$.parent'),
            'commit', json_extract(correction.data, '$.commit'),
            'landings', json_object()
        )
        FROM rows AS correction
        WHERE correction.run = rows.run AND correction.seq < rows.seq
            AND correction.op = 'commit' AND correction.status = 'completed' AND correction.node IS NULL
        ORDER BY correction.seq DESC LIMIT 1
    )
    WHERE op = 'turn' AND status = 'move' AND data = '{}'""",
    # A failing base that the owner accepted is the commit at which the run started.
    """UPDATE rows SET data = (
        SELECT head.data FROM rows AS head
        WHERE head.run = rows.run AND head.step = 'run/head' AND head.status = 'completed'
    )
    WHERE op = 'base' AND status = 'completed' AND node IS NULL""",
    """UPDATE rows SET data = json_object('outcome', status)
    WHERE op = 'receipt' AND status != 'plan_mismatch'""",
)


def upgrade_rows(db: sqlite3.Connection) -> None:
    for statement in _STATEMENTS:
        db.execute(statement)
    db.create_function("upgrade_payload", 3, _upgrade_payload, deterministic=True)
    kinds = ", ".join(f"('{op}', '{status}')" for op, status in _UPGRADES)
    db.execute(
        f"UPDATE rows SET data = upgrade_payload(op, status, data) WHERE (op, status) IN (VALUES {kinds})"
    )


def _upgrade_payload(op: str, status: str, data: str) -> str:
    return json.dumps(_UPGRADES[op, status](json.loads(data)), ensure_ascii=False, separators=(",", ":"))
