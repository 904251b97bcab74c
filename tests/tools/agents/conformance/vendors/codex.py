from tests.support import codex
from tests.tools.agents.conformance.vendors import Vendor


def make_review_step(file=None, text=None):
    return codex.make_review_step(codex.make_codex_finding(file, text)) if file else codex.make_review_step()


VENDOR = Vendor(
    name="codex",
    role={"backend": "codex"},
    create_env=codex.create_codex_env,
    make_write_step=codex.make_write_step,
    make_shell_step=codex.make_shell_step,
    make_output_step=codex.make_output_step,
    make_review_step=make_review_step,
    make_quota_step=codex.make_quota_step,
    unauthenticated_step={"status": 401},
    overflow_step={"fail": {"code": "context_length_exceeded", "message": "long"}},
)
