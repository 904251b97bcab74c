from functools import partial

from tests.support import claude
from tests.support.fake_agent import make_approval, make_finding, make_rejection
from tests.tools.agents.conformance.vendors import Vendor


def make_review_step(file=None, text=None):
    return claude.make_output_step(make_rejection(make_finding(text, file=file)) if file else make_approval())


VENDOR = Vendor(
    name="claude",
    role={"backend": "claude"},
    # Claude Code reports a quota's reset time only with a subscription token.
    create_env=partial(claude.create_env, key_variable="CLAUDE_CODE_OAUTH_TOKEN"),
    make_write_step=claude.make_write_step,
    make_shell_step=claude.make_shell_step,
    make_output_step=claude.make_output_step,
    make_review_step=make_review_step,
    make_quota_step=claude.make_quota_step,
    unauthenticated_step=claude.make_error_step(401, "authentication_error"),
    overflow_step=claude.OVERFLOW_STEP,
)
