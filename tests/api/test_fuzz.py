"""Fuzz tests: every request, plan file and agent output is either parsed or rejected with a reason."""

import ast
import contextlib
import inspect
import json
import random
from pathlib import Path
from typing import get_args

import msgpack
import pydantic_core
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crwd.api import handlers  # noqa: F401  # Registers the endpoints.
from crwd.api.frames import Frame
from crwd.api.registry import ENDPOINTS
from crwd.errors import PlanError, Refusal
from crwd.model.roles import Role
from crwd.protocol import framing
from crwd.tools.agents.backend import Status, Turn
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.execution.process import ExitCause, ExitStatus, Process
from crwd.tools.plan_file import read_plan

THREAD_ID = "0199a213-81c0-7800-8aa1-bbab2a035a53"
EDGE_VALUES = [None, True, 0, -1, 7, 2**70, 1.5, float("inf"), float("nan"), "", "\0", "\udcff", "..", [], {}]

VALID_PLAN = b"""\
plan: search
target: bundle/search
verify: [make test]
cap: 2
copy: [.env]
sandbox: {network: true, writable: [~/.cache]}
milestones:
  - id: one
    title: First
    grade: C2
    issues:
      - &index {id: index, title: Index, regions: [src/a.py#f, {path: old/, change: delete}], group: g}
      - id: query
        title: "Query"
        description: |
          Text.
        after: [index]
"""
YAML_FRAGMENTS = [
    *rb'*index &a *a <<: !!binary !!set !x ? - : [ ] { } , " | > # --- ... ~ ../'.split(),
    *rb'"\0" "\ud800" "\x" "\U99999999"'.split(),
    *(b"\n", b"\n  ", b"\t", b"\0", b"\xff", b"\xef\xbb\xbf", b"%YAML 9.9\n", b"9" * 5000, b"[" * 5000),
]


def make_mutation_strategy(original, insertions):
    """Return a strategy that replaces 1 to 4 spans of `original` with values drawn from `insertions`."""

    def apply_edits(edits):
        mutant = original
        for start, length, insertion in edits:
            mutant = mutant[:start] + insertion + mutant[start + length :]
        return mutant

    edit = st.tuples(st.integers(0, len(original)), st.integers(0, 12), insertions)
    return st.lists(edit, min_size=1, max_size=4).map(apply_edits)


def decode_request(raw):
    """Decode `raw` as the daemon does before it dispatches a request, and return the reply frame."""
    try:
        frame = Frame.from_bytes(raw)
        assert type(frame.parse_request()) is ENDPOINTS[frame.type].request_type
        return framing.pack_result(frame.id, {})
    except Refusal as refusal:
        assert refusal.reason in ("bad_request", "protocol_mismatch")  # noqa: PT017
        return framing.pack_error(None, refusal)


WAIT_REQUEST = {
    "protocol": framing.PROTOCOL,
    "id": 1,
    "type": "Wait",
    "body": {"cwd": "/", "runs": ["a"], "seconds": 1},
}
VALUES = st.recursive(
    st.sampled_from([*EDGE_VALUES, b"\xff", msgpack.ExtType(1, b""), msgpack.Timestamp(1), "abcdef01"]),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.sampled_from(["a", "\udcff", b"", 1]), children)
    ),
    max_leaves=4,
)


@st.composite
def generate_request(draw):
    request_type = draw(st.sampled_from(sorted(ENDPOINTS)))
    field_names = [*ENDPOINTS[request_type].request_type.model_fields, "\udcff"]
    body = draw(st.dictionaries(st.sampled_from(field_names), VALUES))
    header = draw(st.dictionaries(st.sampled_from(list(Frame.model_fields)), VALUES, max_size=1))
    return framing.pack_frame({**WAIT_REQUEST, "type": request_type, "body": body, **header})


@settings(max_examples=300)
@given(generate_request() | make_mutation_strategy(framing.pack_frame(WAIT_REQUEST), st.binary(max_size=6)))
def test_request_decoder_returns_bounded_reply_for_any_frame(raw):
    assert len(decode_request(raw)) < 1000


def test_plan_reader_parses_or_rejects_any_mutation(tmp_path):
    file = tmp_path / "plan.yaml"
    file.write_bytes(VALID_PLAN)
    assert read_plan(file).id == "search"

    @settings(max_examples=300)
    @given(make_mutation_strategy(VALID_PLAN, st.sampled_from(YAML_FRAGMENTS) | st.binary(max_size=3)))
    def check_plan_content(content):
        file.write_bytes(content)
        with contextlib.suppress(PlanError):
            plan = read_plan(file)
            assert type(plan).model_validate_json(plan.model_dump_json()) == plan

    check_plan_content()


class OutputGenerator:
    """Generates JSON from the string literals in a backend's source, to reach more code than random bytes."""

    def __init__(self, backend):
        source = Path(inspect.getfile(type(backend)))
        files = source.parent.glob("*.py") if source.name == "backend.py" else [source]
        nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
        literals = {
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }
        self._literals = sorted(text for text in literals if text[:1].isalpha() and " " not in text)

    def generate_output(self, rng):
        lines = [
            json.dumps(self._generate_object(rng, 1), separators=",:").encode()
            for _ in range(rng.randint(0, 6))
        ]
        noise = [rng.randbytes(20), b"[" * 5000, b"9" * 5000, b'{"a":' * 400 + b"1" + b"}" * 400, b""]
        lines.insert(rng.randint(0, len(lines)), rng.choice(noise))
        return b"\n".join(lines)[: rng.choice([None, None, None, -7])]

    def _generate_object(self, rng, depth):
        keys = rng.sample(self._literals, len(self._literals) * 4 // (4 + depth**3))
        return {key: self._generate_value(rng, depth) for key in keys}

    def _generate_value(self, rng, depth):
        if depth < 3 and (sample := rng.random()) < 0.12:
            nested = self._generate_object(rng, depth + 1)
            return nested if sample < 0.08 else [nested, rng.choice(EDGE_VALUES)]
        return rng.choice(self._literals if rng.random() < 0.6 else [*EDGE_VALUES, THREAD_ID])


def write_codex_rollout(output, home):
    """Write `output` to a rollout file, which the backend also reads, and return stdout that refers to it."""
    rollout = home / f".codex/archived_sessions/rollout-0-{THREAD_ID}.jsonl"
    rollout.parent.mkdir(parents=True, exist_ok=True)
    first_line = f'{{"payload":{{"type":"task_started","root_turn_id":"{THREAD_ID}"}}}}\n'.encode()
    rollout.write_bytes(first_line + b"".join(b'{"payload":%b}\n' % line for line in output.split(b"\n")))
    return f'{{"type":"thread.started","thread_id":"{THREAD_ID}"}}\n'.encode() + output


@pytest.mark.parametrize("backend_name", BACKENDS)
def test_backend_returns_valid_reply_for_any_output(tmp_path, backend_name):
    backend, process = BACKENDS[backend_name], Process(tmp_path)
    generator = OutputGenerator(backend)
    role, env = Role(backend=backend_name, command=["agent"]), {"HOME": str(tmp_path)}

    @settings(max_examples=40)
    @given(
        st.integers().map(random.Random),
        st.sampled_from(["build", "review"]),
        st.sampled_from(get_args(ExitCause)),
    )
    def check_output(rng, kind, cause):
        output = generator.generate_output(rng)
        process.stdout.write_bytes(
            write_codex_rollout(output, tmp_path) if backend_name == "codex" else output
        )
        process.stderr.write_bytes(rng.randbytes(20))
        turn = Turn(kind, "executor", role, "step", "a", None, "Work.", {}, tmp_path, env)

        spent_tokens = backend.count_spent_tokens(turn, process)
        reply = backend.read_reply(turn, process, ExitStatus(cause, rng.choice([0, 1])))
        assert reply.status in get_args(Status)
        assert all(
            count is None or (type(count) is int and 0 <= count < 2**63)
            for count in (spent_tokens, reply.tokens)
        )
        assert isinstance(reply.thread, str | None)
        assert isinstance(reply.detail, str)
        descriptions = [
            description for line in output.split(b"\n") for description in backend.describe_activity(line)
        ]
        assert all(isinstance(description, str) for description in descriptions)
        # The reply must be serializable for the journal.
        pydantic_core.to_json(vars(reply))

    check_output()
