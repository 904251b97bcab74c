import pytest

from crwd.model.usage import Usage
from crwd.tools.agents.backend import Reply
from crwd.tools.agents.usage import merge_by_model, parse_usage, reconcile_usage


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((110, 100, 40, 10), Usage(model="m", input_tokens=100, cached_tokens=40, output_tokens=10)),
        ((110, None, None, 10), Usage(model="m", output_tokens=10, unclassified_tokens=100)),
        ((50, 100, 40, 10), Usage(model="m", unclassified_tokens=50)),
        ((110, 100, 400, 10), Usage(model="m", input_tokens=100, cached_tokens=100, output_tokens=10)),
        ((110, -1, "40", 2**64), Usage(model="m", unclassified_tokens=110)),
    ],
    ids=["complete", "partial", "parts exceed total", "cached exceeds input", "invalid"],
)
def test_parse_usage_preserves_reported_total(counts, expected):
    fields = ("total_tokens", "input_tokens", "cached_tokens", "output_tokens")
    assert parse_usage(model="m", **dict(zip(fields, counts, strict=True))) == expected


def test_merged_cost_is_known_only_if_every_part_has_one():
    priced, unpriced = Usage(model="m", input_tokens=1, cost_usd=0.25), Usage(model="m", output_tokens=2)
    assert merge_by_model([priced, Usage(model="m"), priced]) == (
        Usage(model="m", input_tokens=2, cost_usd=0.5),
    )
    assert merge_by_model([priced, unpriced]) == (Usage(model="m", input_tokens=1, output_tokens=2),)


def test_breakdown_that_differs_from_total_is_discarded():
    breakdown = (Usage(model="m", input_tokens=3),)
    assert reconcile_usage(3, breakdown) == breakdown
    assert reconcile_usage(4, breakdown) == (Usage(unclassified_tokens=4),)


@pytest.mark.parametrize("total_tokens", [None, 0, 7])
def test_reply_tokens_distinguish_zero_from_unmeasured(total_tokens):
    assert Reply("completed", usage=reconcile_usage(total_tokens)).tokens == total_tokens
