"""A factory for the result of a milestone's close."""

from crwd.model.evidence import Verification
from crwd.policy.final_gate import CloseResult, CrosscheckResult, FinalGateResult


def make_close_result(gate_head="h", ok=True, crosscheck_head="h", verdict="verified"):
    verification = Verification(step="verify", commit=gate_head, tree="t", ok=ok)
    gate = FinalGateResult(head=gate_head, verification=verification)
    crosscheck = CrosscheckResult(base="b", head=crosscheck_head, verdict=verdict, findings=(), summaries=())
    return CloseResult(tip="h", gate=gate, crosscheck=crosscheck)
