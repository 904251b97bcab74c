"""Construction of `Reply.usage` from the counts that agent programs report."""

from collections import defaultdict
from collections.abc import Iterable

from crwd.model.usage import Usage, sum_tokens
from crwd.tools.agents.coercion import as_count, as_identifier


def parse_usage(
    *, model: object, total_tokens: object, input_tokens: object, cached_tokens: object, output_tokens: object
) -> Usage:
    """Build a `Usage` from unvalidated counts. Its total always equals `total_tokens`.

    The part of the total that `input_tokens` and `output_tokens` do not cover is unclassified. If their sum
    exceeds the total, all of it is.
    """
    total, inputs, cached, outputs = (
        as_count(count) or 0 for count in (total_tokens, input_tokens, cached_tokens, output_tokens)
    )
    if inputs + outputs > total:
        inputs = outputs = 0
    return Usage(
        model=as_identifier(model) or None,
        input_tokens=inputs,
        cached_tokens=min(cached, inputs),
        output_tokens=outputs,
        unclassified_tokens=total - inputs - outputs,
    )


def merge_by_model(usages: Iterable[Usage]) -> tuple[Usage, ...]:
    """Sum `usages` into one entry per model, in order of first use. Entries with no tokens are dropped."""
    by_model: defaultdict[str | None, list[Usage]] = defaultdict(list)
    for usage in usages:
        if usage.total_tokens:
            by_model[usage.model].append(usage)
    return tuple(_sum_usages(model, parts) for model, parts in by_model.items())


def reconcile_usage(total_tokens: int | None, breakdown: Iterable[Usage] = ()) -> tuple[Usage, ...] | None:
    """Return usage that sums to `total_tokens`: `breakdown` if it does, otherwise one unclassified entry."""
    if total_tokens is None:
        return None
    merged = merge_by_model(breakdown)
    return merged if sum_tokens(merged) == total_tokens else (Usage(unclassified_tokens=total_tokens),)


def _sum_usages(model: str | None, parts: list[Usage]) -> Usage:
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    return Usage(
        model=model,
        input_tokens=sum(part.input_tokens for part in parts),
        cached_tokens=sum(part.cached_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
        unclassified_tokens=sum(part.unclassified_tokens for part in parts),
        # A cost that covered only some of the tokens would be mistaken for the cost of all.
        cost_usd=sum(costs) if len(costs) == len(parts) else None,
    )
