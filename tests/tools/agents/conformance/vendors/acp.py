from tests.support import opencode
from tests.support.fake_agent import make_approval, make_finding, make_rejection
from tests.tools.agents.conformance.vendors import Vendor


def make_review_step(file=None, text=None):
    return opencode.make_output_step(
        make_rejection(make_finding(text, file=file)) if file else make_approval()
    )


VENDOR = Vendor(
    name="opencode",
    role={"backend": "acp", "command": [str(opencode.PROGRAM), "acp"]},
    create_env=opencode.create_env,
    make_write_step=opencode.make_write_step,
    make_shell_step=opencode.make_shell_step,
    make_output_step=opencode.make_output_step,
    make_review_step=make_review_step,
    make_quota_step=lambda _: opencode.make_error_step(
        429, "rate_limit_error", "This request would exceed your rate limit."
    ),
    unauthenticated_step=opencode.make_error_step(401, "authentication_error", "invalid x-api-key"),
    overflow_step=opencode.make_error_step(
        400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000"
    ),
    unsupported={
        "tokens": "opencode reports the usage of only the last request of a turn",
        "live_tokens": "opencode sends no token_usage updates",
        "quota_reset_time": "the protocol's errors have no reset time",
        "dropped_stream": "opencode does not report a dropped stream, and retries indefinitely",
    },
)
