"""Factories for findings, reviews and verifications."""

from crwd.model.agent_outputs import Finding, Review
from crwd.model.evidence import ReviewResult, Verification


def make_finding(text="Wrong.", severity="P1", impact="core_function"):
    return Finding(severity=severity, impact=impact, file="a", line=1, text=text)


def make_review(*findings, verdict="verified"):
    return Review(verdict=verdict, findings=findings, summary=verdict)


def make_review_result(*findings, verdict="verified", step="check", tree="tree"):
    review = make_review(*findings, verdict=verdict)
    return ReviewResult(step=step, tree=tree, mode="committed", review=review, calls=())


def make_verification(ok=True, **fields):
    return Verification(**{"step": "verify", "commit": "head", "tree": "tree", "ok": ok} | fields)


MINOR_FINDING = make_finding("Minor.", "P3", "minor_separable")
# A review with the verdict "verified" may report it.
BLOCKING_FINDING = make_finding("Blocking.", "P2")
