"""The token usage of one Claude Code process, running or finished, from its events."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from crwd.model.usage import Usage
from crwd.tools.agents.coercion import as_cost, as_count, as_identifier, parse_json_object
from crwd.tools.agents.output import read_lines
from crwd.tools.agents.usage import merge_by_model
from crwd.tools.nested import get_nested_value

# The same four disjoint counts, as an API response and a result event name them.
_RESPONSE_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_RESULT_FIELDS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")


@dataclass
class _ResponseUsage:
    """The usage of one streamed response. Its events repeat the counts as they grow."""

    model: str | None = None
    counts: tuple[int, ...] = (0,) * len(_RESPONSE_FIELDS)

    def apply_event(self, event: object) -> None:
        self.model = self.model or as_identifier(get_nested_value(event, "message", "model"))
        usage = get_nested_value(event, "usage") or get_nested_value(event, "message", "usage")
        self.counts = tuple(map(max, self.counts, _read_counts(usage, _RESPONSE_FIELDS), strict=True))


def read_usage(stdout: Path) -> tuple[Usage, ...]:
    """Sum the result events in `stdout`, and the responses streamed since the last of them.

    Only a result includes compactions and costs. Background work can produce more than one result.
    """
    usages: list[Usage] = []
    responses: defaultdict[str, _ResponseUsage] = defaultdict(_ResponseUsage)
    for event in (parse_json_object(line) for line in read_lines(stdout) if b'"usage":' in line):
        if isinstance(by_model := event.get("model_usage_since_last_result"), dict):
            usages += [_parse_result_usage(model, usage) for model, usage in by_model.items()]
            responses.clear()
        elif response_id := event.get("api_message_id") or get_nested_value(event, "message", "id"):
            responses[str(response_id)].apply_event(event.get("event", event))
    usages += [_build_usage(response.model, response.counts) for response in responses.values()]
    return merge_by_model(usages)


def _parse_result_usage(model: str, usage: object) -> Usage:
    # Claude Code prices a model that it does not know at another model's rates.
    is_priced = get_nested_value(usage, "costBasis") != "unknown"
    return _build_usage(
        as_identifier(get_nested_value(usage, "canonicalModel") or model),
        _read_counts(usage, _RESULT_FIELDS),
        cost_usd=as_cost(get_nested_value(usage, "costUSD")) if is_priced else None,
    )


def _read_counts(usage: object, fields: Iterable[str]) -> tuple[int, ...]:
    return tuple(as_count(get_nested_value(usage, field)) or 0 for field in fields)


def _build_usage(model: str | None, counts: tuple[int, ...], cost_usd: float | None = None) -> Usage:
    uncached_tokens, cache_write_tokens, cache_read_tokens, output_tokens = counts
    return Usage(
        model=model or None,
        input_tokens=uncached_tokens + cache_write_tokens + cache_read_tokens,
        cached_tokens=cache_read_tokens,
        output_tokens=output_tokens,
        cost_usd=cost_usd,
    )
