"""Landing a head that was made outside a run. It passes a lane's gates, and nothing is fixed on the way."""

from functools import partial

from crwd.journal.replay import StepAttempt, StepScope
from crwd.journal.step_results import Commit, HeadAuthor, Provenance
from crwd.journal.step_types import CheckAuthorsStep, CommitStep, SubmitHeadStep
from crwd.model.design_revisions import NodeAssignment
from crwd.model.evidence import ReviewResult, Verification
from crwd.model.merges import Landed, MergeFailedVerification, Submission
from crwd.model.run_spec import LandRequest, LandSpec
from crwd.model.stop_reasons import StopReason
from crwd.model.stops import Failure, FixPacket, StopError
from crwd.model.warnings import WarningReason
from crwd.protocol.actions import build_land_fix_action, format_command
from crwd.tools.agents.registry import BACKENDS
from crwd.tools.git.merging import find_conflict_markers
from crwd.workflows.context import WorkflowContext
from crwd.workflows.lane.landing import accept_head, land_submission
from crwd.workflows.lane.scope import list_out_of_scope_paths, list_verify_edits
from crwd.workflows.steps.pins import get_target_tip, pin_object
from crwd.workflows.steps.review import review_change
from crwd.workflows.steps.verification import fail_verification, verify_commit
from crwd.workflows.steps.workspace import WorkingState

MAX_FIX_ROUNDS = 2


def land_head(context: WorkflowContext, steps: StepScope, assignment: NodeAssignment, spec: LandSpec) -> None:
    issue, head = assignment.issue, spec.land.head
    provenance = steps.run_step(
        SubmitHeadStep, spec.land, partial(_inspect_head, context, assignment, spec.land)
    )
    verification = _verify_head(context, steps, assignment, head, provenance)

    state = WorkingState(head, provenance.tree)
    verify_edits = list_verify_edits(context, issue, provenance.base, head)
    result = review_change(
        context,
        steps,
        assignment,
        state,
        verify_edits=verify_edits,
        base=provenance.base,
        is_committed=True,
        out_of_scope=provenance.out_of_scope,
    )
    steps.run_step_once(CheckAuthorsStep, partial(_warn_of_self_review, spec.land, result))
    if not result.review.passes:
        raise StopError(_build_review_failure(assignment, spec, provenance.base, result))

    accept_head(steps, verification, [result], provenance.out_of_scope, verify_edits)
    outcome = land_submission(context, steps, Submission.from_issue(issue, head, provenance.base))
    if isinstance(outcome, Landed):
        return
    detail = f"{head[:12]} cannot land on {spec.project.target}: {outcome}."
    if isinstance(outcome, MergeFailedVerification):
        raise StopError(
            Failure(StopReason.LAND_VERIFICATION_FAILED, detail, output=outcome.verification.output)
        )
    raise StopError(Failure(StopReason.LAND_CONFLICT, detail))


def _inspect_head(
    context: WorkflowContext, assignment: NodeAssignment, request: LandRequest, attempt: StepAttempt
) -> Provenance:
    repository, head = context.repository, request.head
    if not (base := repository.find_merge_base(get_target_tip(context), head)):
        detail = f"{head[:12]} shares no history with {context.project.target}."
        raise StopError(Failure(StopReason.LAND_CONFLICT, detail))
    tree, ref = repository.get_tree(head), pin_object(context, assignment.issue.id, "commit", head)
    out_of_scope = list_out_of_scope_paths(context, base, head, assignment.regions)
    attempt.buffer_event(
        CommitStep, Commit(commit=head, parent=base, tree=tree, ref=ref, out_of_scope=out_of_scope)
    )
    if out_of_scope:
        detail = f"The head changes paths outside the issue's regions: {', '.join(out_of_scope)}."
        attempt.buffer_warning(WarningReason.LAND_OUT_OF_SCOPE, detail)

    authors = tuple(_find_author(context, thread) for thread in request.authors)
    unknown_threads = [author.thread for author in authors if not author.model]
    if not authors:
        attempt.buffer_warning(
            WarningReason.LAND_AUTHORS_UNNAMED, "No author thread was named. Give each with --author."
        )
    for thread in unknown_threads:
        detail = f"The model of the author thread {thread} could not be read."
        attempt.buffer_warning(WarningReason.LAND_AUTHOR_UNOBSERVED, detail)
    if unknown_threads:
        detail = "No model is recorded for the head, since an author is unknown."
        attempt.buffer_warning(WarningReason.LAND_AUTHOR_PAIR_UNRECORDED, detail)
    pairs = {(author.model, author.effort) for author in authors if author.model}
    pair = pairs.pop() if len(pairs) == 1 and not unknown_threads else None
    return Provenance(base=base, tree=tree, out_of_scope=out_of_scope, authors=authors, pair=pair)


def _find_author(context: WorkflowContext, thread: str) -> HeadAuthor:
    for backend in BACKENDS.values():
        if author := backend.find_author(thread, context.environment.variables):
            return HeadAuthor(thread=thread, model=author.model, effort=author.effort)
    return HeadAuthor(thread=thread)


def _verify_head(
    context: WorkflowContext, steps: StepScope, assignment: NodeAssignment, head: str, provenance: Provenance
) -> Verification:
    project = context.project
    if provenance.tree == context.repository.get_tree(provenance.base):
        verification = fail_verification(
            context, steps, head, f"It changes nothing that {project.target} lacks"
        )
    elif paths := find_conflict_markers(context.repository, provenance.base, provenance.tree):
        verification = fail_verification(
            context, steps, head, f"Conflict markers are left in {', '.join(paths)}"
        )
    else:
        commands = project.verify_node or project.verify
        verification = verify_commit(context, steps, head, commands, assignment.issue.done_when)
    if not verification.ok:
        detail = f"{head[:12]} failed verification: {verification.failure}."
        raise StopError(Failure(StopReason.LAND_VERIFICATION_FAILED, detail, output=verification.output))
    return verification


def _warn_of_self_review(request: LandRequest, result: ReviewResult, attempt: StepAttempt) -> None:
    if (thread := result.calls[-1].thread) and thread.id in request.authors:
        detail = f"The head was reviewed on its author's thread, {thread.id}."
        attempt.buffer_warning(WarningReason.REVIEW_SAME_THREAD, detail)


def _build_review_failure(
    assignment: NodeAssignment, spec: LandSpec, base: str, result: ReviewResult
) -> Failure:
    request, findings = spec.land, result.review.findings
    if request.fix_round >= MAX_FIX_ROUNDS:
        detail = f"The review still asks for changes after {request.fix_round} fix rounds."
        return Failure(StopReason.LAND_FIX_ROUNDS, detail, findings=findings)
    next_round = request.fix_round + 1
    fix = FixPacket(
        findings=findings,
        diff=f"git diff {base}..{request.head}",
        criteria=assignment.issue.criteria,
        fix_round=next_round,
        land=format_command(
            build_land_fix_action(spec.plan_file, assignment.issue.id, request.authors, next_round)
        ),
    )
    detail = f"The review asks for changes (fix round {request.fix_round})."
    return Failure(StopReason.LAND_REVIEW_NEEDS_CHANGES, detail, findings=findings, fix=fix)
