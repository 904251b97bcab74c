"""What a run's calls have used, against its budget and its providers' quotas."""

from collections import Counter

from crwd.journal import events
from crwd.model.call_results import get_quota_key


class UsageState:
    def __init__(self, token_budget: int) -> None:
        self.token_budget = token_budget
        self.tokens_by_role: Counter[str] = Counter()
        self.unmeasured_calls_by_role: Counter[str] = Counter()
        self.ended_calls: set[str] = set()
        # The last call that reported a reset time for its exhausted quota, by quota key.
        self.quota_calls: dict[str, events.CallEnded] = {}

    @property
    def total_tokens(self) -> int:
        return self.tokens_by_role.total()

    def apply_event(self, event: events.AnyEvent) -> None:
        match event:
            case events.CallEnded(call):
                self.ended_calls.add(call.name)
                self.tokens_by_role[call.role_name] += call.tokens
                self.unmeasured_calls_by_role[call.role_name] += call.unmeasured
                if call.retry_at and call.turns:
                    self.quota_calls[get_quota_key(call.role_name, call.role)] = event
            case events.BudgetSet(budget):
                self.token_budget = budget.tokens
            case events.RunResumed():
                self.quota_calls.clear()
