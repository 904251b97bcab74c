"""`role set`, `role list` and `role unset`."""

from tests.clients.helpers import parse_json_output


def test_role_set_overrides_default_and_unset_restores_it(harness):
    listing = parse_json_output(
        harness.run_crwctl("role", "set", "critic", "--command", "sh -c 'exit 1'", "--json")
    )

    assert listing["roles"]["critic"]["command"] == ["sh", "-c", "exit 1"]
    assert "sh -c 'exit 1'" in harness.run_crwctl("role", "list").stdout
    listing = parse_json_output(harness.run_crwctl("role", "unset", "critic", "--json"))
    assert listing["roles"]["critic"]["command"] == harness.agent_command
