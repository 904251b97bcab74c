"""Token usage, kept apart by model and by price class so that a call can be priced."""

from collections.abc import Iterable

from crwd.model.base import Model


class Usage(Model):
    """What one process of an agent used of one model."""

    # None if the backend does not report it.
    model: str | None = None
    # `cached_tokens` are the part of `input_tokens` that was read from the provider's cache.
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    # Tokens of a backend that reports only a total.
    unclassified_tokens: int = 0
    # Set only if the backend reports a cost.
    cost_usd: float | None = None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.unclassified_tokens


def sum_tokens(usages: Iterable[Usage]) -> int:
    return sum(usage.total_tokens for usage in usages)
