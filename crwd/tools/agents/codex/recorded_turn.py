"""Queries on one turn's records, across the rollouts of its thread, its reviewer and its sub-agents."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from crwd.model.usage import Usage
from crwd.tools.agents.codex.rollouts import Rollout, RolloutStore
from crwd.tools.agents.coercion import as_count, as_unix_time, as_uuid
from crwd.tools.agents.usage import parse_usage, reconcile_usage
from crwd.tools.nested import get_nested_value

_USAGE_RECORD = "token_usage_record"


@dataclass(frozen=True)
class RecordedTurn:
    """The records that one process appended. Records of later turns are ignored."""

    store: RolloutStore
    rollout: Rollout
    id: str

    @classmethod
    def find_first(cls, store: RolloutStore, thread: str | None, offset: int) -> Self | None:
        """Return the first turn after byte `offset` in the rollout of `thread`."""
        rollout = store.find_rollout(thread, offset)
        turn_id = as_uuid(get_nested_value(rollout and rollout.find_first("task_started"), "root_turn_id"))
        return cls(store, rollout, turn_id) if rollout and turn_id else None

    def find_last(self, record_type: str) -> Any:
        return self.rollout.find_last(record_type, self.id)

    def count_tokens(self) -> int | None:
        """Sum Codex's running totals. This reads only the end of each rollout, so it is cheap to poll."""
        totals = [get_nested_value(self.find_last(_USAGE_RECORD), "turn_token_usage")]
        for child in self._descendants:
            record = child.find_last(_USAGE_RECORD, self.id, child.thread)
            totals.append(get_nested_value(record, "thread_token_usage"))
        counts = [as_count(get_nested_value(total, "total_tokens")) for total in totals]
        known_counts = [count for count in counts if count is not None]
        return sum(known_counts) if known_counts else None

    def read_usage(self) -> tuple[Usage, ...] | None:
        """Return `count_tokens` broken down by model. Codex reports no cost."""
        return reconcile_usage(self.count_tokens(), self._iter_response_usages())

    def find_quota_reset_time(self) -> float | None:
        """Return the latest reset time among the exhausted rate-limit windows."""
        limits = [
            get_nested_value(rollout.find_last("token_count"), "rate_limits")
            for rollout in (self.rollout, *self._descendants)
        ]
        windows = [get_nested_value(limit, name) for limit in limits for name in ("primary", "secondary")]
        reset_times = (
            as_unix_time(get_nested_value(window, "resets_at"))
            for window in windows
            if isinstance(percent := get_nested_value(window, "used_percent"), float) and percent >= 100
        )
        return max(filter(None, reset_times), default=None)

    def _iter_response_usages(self) -> Iterator[Usage]:
        for rollout in (self.rollout, *self._descendants):
            for model, record in rollout.iter_with_model(_USAGE_RECORD, self.id, rollout.thread):
                yield parse_usage(
                    model=model,
                    total_tokens=get_nested_value(record, "usage", "total_tokens"),
                    input_tokens=get_nested_value(record, "usage", "input_tokens"),
                    cached_tokens=get_nested_value(record, "usage", "cached_input_tokens"),
                    output_tokens=get_nested_value(record, "usage", "output_tokens"),
                )

    @cached_property
    def _descendants(self) -> list[Rollout]:
        return list(self.store.iter_descendants(self.rollout.thread, self.id))
