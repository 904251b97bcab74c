"""The daemon's handling of an agent call, independent of the backend."""

import json

from tests.support.fake_agent import RawReply, make_build_report
from tests.tools.agents.acp_script import END_TURN, make_acp_role, make_text_update


def test_invalid_output_is_repaired_in_new_thread_if_agent_cannot_resume(harness):
    invalid_command, valid_command = (
        make_acp_role([make_text_update(text), END_TURN]).command
        for text in ("Done.", json.dumps(make_build_report("failed")))
    )
    dispatch = 'if [ -e called ]; then shift 5; else touch called; fi; exec "$1" "$2" "$3" "$4" "$5"'
    command = ["sh", "-c", dispatch, "sh", *invalid_command, *valid_command]
    harness.write_config({"executor": {"backend": "acp", "command": command}})
    run = harness.run_plan("a")
    assert run["state"] == "succeeded", run["detail"]
    assert harness.list_rows(run["run"], "call", "completed")[0]["data"]["turns"] == 3


def test_write_by_read_only_role_is_reported_even_if_call_is_held(harness, fake_agent):
    def write_then_exceed_quota(call):
        call.write_file("notes.txt", "mine")
        return RawReply(status="quota")

    fake_agent.add_rule("explore", write_then_exceed_quota)
    run = harness.run_plan("a", design=True)
    assert (run["reason"], run["warnings"]) == ("quota", ["read_only_wrote"])
    [saved] = harness.list_rows(run["run"], "saved")
    assert harness.run_git("show", f"{saved['data']['ref']}:notes.txt") == "mine"
