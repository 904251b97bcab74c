"""What a run's owner can do now. The remedies of each stop come from its row of the policy table."""

from collections.abc import Iterable, Iterator, Sequence

from crwd.journal.events import HoldRaised
from crwd.journal.state import RunState
from crwd.journal.state.asks import AskState
from crwd.model.run_spec import DraftSpec, LandSpec, MilestoneSpec, SyncSpec
from crwd.model.stop_policy import NextAction, Remedy
from crwd.protocol.actions import Action, ActionName, build_land_fix_action, format_command
from crwd.protocol.responses import NextStep
from crwd.views.blockers import NodeBlockers

MAX_ACTIONS = 8
MAX_EXPLAINED_NODES = 3
MAX_RETRIED_NODES = 20


def list_next_actions(state: RunState, node: str | None = None) -> list[NextStep]:
    """Return the actions for the run, or only those that concern `node`."""
    actions = _iter_final_actions(state, node) if state.end else _iter_live_actions(state, node)
    return _deduplicate_actions(actions)[:MAX_ACTIONS] or [build_wait_action(state.id)]


def build_wait_action(run: str) -> NextStep:
    return _build_step("Follow the run", "wait", runs=[run])


def list_node_actions(state: RunState, node: str) -> list[NextStep]:
    """Return the actions for the stop of `node`, and then its run's."""
    return _deduplicate_actions([*_iter_node_actions(state, node), *list_next_actions(state, node)])


def list_ask_actions(state: RunState, ask: AskState) -> list[NextStep]:
    """Return what answers `ask`. One that a stop opened is answered by continuing from that stop."""
    if not state.end and (actions := list(_iter_answer_actions(state, ask))):
        return actions
    if ask.node and ask.node in state.nodes:
        return list(_iter_node_actions(state, ask.node)) or list_next_actions(state, ask.node)
    return list_next_actions(state) if state.escalation else []


def _iter_live_actions(state: RunState, node: str | None) -> Iterator[NextStep]:
    if state.pause and state.pause.reason.policy.has_remedy(Remedy.RAISE_BUDGET):
        budget = 2 * max(state.usage.token_budget, state.usage.total_tokens)
        yield _build_step("Raise the token budget", "resume", run=state.id, token_budget=budget)
        return
    if state.pause and not state.pause.reason.policy.has_remedy(Remedy.RESUME):
        yield from _iter_table_actions(state, state.pause.reason.policy.next_actions)
        return
    if state.pause:
        yield _build_step("Continue the run", "resume", run=state.id)
    holds = [raised for raised in state.holds.open.values() if not node or raised.node in (node, None)]
    for raised in holds:
        if raised.payload.lifted_by != "answer":
            yield from _iter_hold_actions(state, raised)
    for ask in filter(state.is_awaiting, state.asks.values()):
        if not node or (ask.is_configuration and ask.node in (node, None)):
            yield from _iter_answer_actions(state, ask)
    # The alternatives to an answer come after it. They restart the run, so they concern every node.
    for raised in state.holds.open.values():
        if raised.payload.lifted_by == "answer":
            yield from _iter_table_actions(state, raised.payload.reason.policy.next_actions)


def _iter_hold_actions(state: RunState, raised: HoldRaised) -> Iterator[NextStep]:
    hold = raised.payload
    if hold.lifted_by == "recover":
        run, node = state.id, raised.node
        yield _build_step("Adopt the work in the node's checkout", "recover", run=run, adopt=True, node=node)
        yield _build_step("Or save that work, and call again", "recover", run=run, adopt=False, node=node)
    elif not hold.until and not state.pause:
        yield from _iter_table_actions(state, hold.reason.policy.next_actions)


def _iter_table_actions(state: RunState, actions: Iterable[NextAction]) -> Iterator[NextStep]:
    """Yield those of `actions` that apply to a live run as a whole."""
    for remedy, table_label in actions:
        label = table_label or "Continue, once the cause is gone"
        match remedy, state.spec:
            case Remedy.RESUME, _:
                yield _build_step(label, "resume", run=state.id)
            case Remedy.TAKE_OVER, DraftSpec(goal=goal):
                yield _build_step(label, "draft", goal=goal, fresh=True)
            case Remedy.TAKE_OVER, MilestoneSpec(plan_file=plan_file):
                yield _build_step(label, "run", plan=plan_file, take_over=True)
            case Remedy.SYNC, MilestoneSpec(plan_file=plan_file):
                yield _build_step(label, "sync", plan=plan_file)


def _iter_answer_actions(state: RunState, ask: AskState) -> Iterator[NextStep]:
    if ask.is_configuration:
        holds = (raised.payload for raised in state.holds.open.values() if raised.node == ask.node)
        actions = (action for hold in holds for action in hold.reason.policy.next_actions)
        label = next(
            (action.label for action in actions if action.remedy is Remedy.ANSWER), "Reload the roles"
        )
        yield _build_step(label, "answer", run=state.id, ask=ask.id)
    elif ask.ask.questions:
        yield _build_step("Answer the architect", "answer", run=state.id, ask=ask.id, text="TEXT")


def _iter_final_actions(state: RunState, node: str | None) -> Iterator[NextStep]:
    spec, escalation = state.spec, state.escalation
    labels = dict(escalation.reason.policy.next_actions) if escalation else {}
    if label := labels.get(Remedy.WAIT):
        yield _build_step(label, "wait", runs=[spec.plan])
    match spec:
        case DraftSpec() if not escalation:
            yield _build_step("Write the plan to a file", "save_draft", run=state.id)
        case DraftSpec():
            label = labels.get(Remedy.DRAFT) or "Draft the plan again"
            yield _build_step(f"{label}, in {spec.repo}", "draft", goal=spec.goal)
        case _ if not escalation:
            base, target = spec.project.base, spec.project.target
            commits = f"{base}..{target}" if base else target
            yield _build_step("See what landed", "git_log", repo=spec.repo, range=commits)
            if isinstance(spec, MilestoneSpec):
                yield _build_step("Read the report", "show", run=state.id, part="report")
        case SyncSpec():
            yield _build_step(labels.get(Remedy.SYNC) or "Fix the cause, then", "sync", plan=spec.plan_file)
        case LandSpec() if escalation and escalation.fix and escalation.fix.fix_round:
            [issue], fix_round = state.nodes, escalation.fix.fix_round
            action = build_land_fix_action(spec.plan_file, issue, spec.land.authors, fix_round)
            yield _to_step("Fix the findings, then", action)
        case LandSpec():
            [issue] = state.nodes
            yield _build_land_step("Fix the head, then", state, issue)
        case MilestoneSpec():
            stopped = [
                name for name, other in state.nodes.items() if other.can_be_retried and node in (None, name)
            ]
            for name in () if node else stopped[:MAX_EXPLAINED_NODES]:
                yield _build_step(f"See why {name} stopped", "why", run=state.id, node=name)
            yield from _iter_retry_actions("Continue from the saved work", state, stopped)
            label = labels.get(Remedy.RUN) or "Run the plan again, keeping what has landed"
            yield _build_step(label, "run", plan=spec.plan_file)


def _iter_node_actions(state: RunState, name: str) -> Iterator[NextStep]:
    node = state.nodes[name]
    if node.status in ("blocked", "pending"):
        for other in NodeBlockers(state).list_unlanded_predecessors(name)[:MAX_EXPLAINED_NODES]:
            yield _build_step(f"See why {other} has not landed", "why", run=state.id, node=other)
    elif node.status == "escalated" and node.cause and isinstance(state.spec, MilestoneSpec):
        condition = "" if state.end else ", once the run has ended"
        yield from _iter_retry_actions(f"Continue from the saved work{condition}", state, [name])
        if node.cause.reason.policy.has_remedy(Remedy.LAND):
            yield _build_land_step(f"Or finish the work yourself and land it{condition}", state, name)


def _iter_retry_actions(label: str, state: RunState, nodes: Sequence[str]) -> Iterator[NextStep]:
    """Yield one retry of those `nodes` that a retry can help, if there are any."""

    def has_remedy(name: str, remedy: Remedy) -> bool:
        cause = state.nodes[name].cause
        return cause.reason.policy.has_remedy(remedy) if cause else remedy is Remedy.RETRY

    retried = [
        name for name in nodes if has_remedy(name, Remedy.RETRY) or has_remedy(name, Remedy.RETRY_WITH_PATHS)
    ]
    if retried := retried[:MAX_RETRIED_NODES]:
        needs_paths = any(has_remedy(name, Remedy.RETRY_WITH_PATHS) for name in retried)
        options = {"allow": ["PATH"]} if needs_paths else {}
        yield _build_step(label, "retry", run=state.id, nodes=retried, **options)


def _build_land_step(label: str, state: RunState, node: str) -> NextStep:
    return _build_step(label, "land", plan=state.delivery.plan_file, issue=node, head="FIXED_HEAD")


def _build_step(label: str, name: ActionName, /, **arguments: object) -> NextStep:
    return _to_step(label, {"name": name, "arguments": arguments})


def _to_step(label: str, action: Action) -> NextStep:
    return {"what": label, "command": format_command(action), "action": action}


def _deduplicate_actions(steps: Iterable[NextStep]) -> list[NextStep]:
    return list({step["command"]: step for step in steps}.values())
