"""Configures Bernstein to deliver a plan with a scripted agent, at the fastest settings that we found.

Run Bernstein only in isolated namespaces. Never run `bernstein stop --force`: it kills whichever process
listens on its port.
"""

import json
import shutil
from pathlib import Path

VERSION = "3.23.0"
# (max_agents, tick_interval_s) by plan shape. With 3 agents, Bernstein exits before the wide plan is done.
FASTEST_SETTINGS = {"chain": (3, 5), "wide": (2, 10)}
ALLOWED_PROGRAMS = "git sh bash env cat sed grep date sleep curl ps test true mkdir rm ls uname"

# The agent reports with curl, because `bernstein task complete` takes seconds to start.
AGENT_SCRIPT = r"""#!/bin/sh
[ "$1" = --version ] && { echo 1.0.0; exit 0; }
for prompt; do :; done
tasks=$(printf '%s\n' "$prompt" | sed -n \
  's/^bernstein task complete \([^ ]*\) --summary "Completed: .*Write \(t[0-9]*\).*/\1:\2/p')
[ -n "$tasks" ] || exit 1
for task in $tasks; do
  name=${task#*:}; echo "$name" > "$name.txt"; git add "$name.txt"; git commit -qm "feat: $name"
done
for task in $tasks; do
  curl -fsS -o /dev/null -H "Authorization: Bearer $BERNSTEIN_AUTH_TOKEN" \
    -H "Content-Type: application/json" -d '{"result_summary":"Done"}' \
    "$BERNSTEIN_SERVER_URL/tasks/${task%:*}/complete"
done
exit 0
"""
CONFIG_TEMPLATE = """\
goal: bench
cli: generic
model: scripted
max_agents: {}
internal_llm_provider: none
evolution_enabled: false
tuning:
  orchestrator:
    tick_interval_s: {}
"""
ENVIRONMENT_VARIABLES = {
    "BERNSTEIN_ALLOW_MERGE_TO_DEFAULT_BRANCH": "1",
    "BERNSTEIN_NETWORK_POLICY": "127.0.0.1,localhost",
    "BERNSTEIN_TELEMETRY": "0",
    "BERNSTEIN_UPDATE_CHECK": "0",
    "DO_NOT_TRACK": "1",
    "GIT_ALLOW_PROTOCOL": "file",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    "TERM": "dumb",
}


def prepare_run(harness, shape, node_ids, venv_bin_directory):
    """Return the command that starts Bernstein, its environment, and the target branch."""
    harness.commit_files(
        {
            "bernstein.yaml": CONFIG_TEMPLATE.format(*FASTEST_SETTINGS[shape]),
            "plan.yaml": json.dumps({"name": "bench", "stages": build_stages(shape, node_ids)}),
            ".gitignore": ".sdd/\n.claude/\n",
        }
    )
    # Bernstein opens pull requests by default, and only this file overrides that.
    write_file(harness.repo / ".sdd/runtime/run_config.json", json.dumps({"merge_strategy": "direct"}))
    # A catalog that appears up to date prevents Bernstein from cloning one at start-up.
    catalogs = Path(harness.env["HOME"], ".bernstein/catalogs")
    write_file(catalogs / "agency/agents.lock", "{}")
    write_file(catalogs / ".agency.synced", "")
    bin_directory = create_bin_directory(harness, venv_bin_directory)
    env = harness.env | ENVIRONMENT_VARIABLES | {"PATH": str(bin_directory), "TMPDIR": str(harness.root)}
    command = ["bernstein", "run", "plan.yaml", "--cli", "generic", "--model", "scripted", "--auto-approve"]
    return command, env, "main"


def build_stages(shape, node_ids):
    if shape == "wide":
        return [{"name": "all", "steps": [build_step(node_id) for node_id in node_ids]}]
    return [
        {"name": node_id, "depends_on": node_ids[:index][-1:], "steps": [build_step(node_id)]}
        for index, node_id in enumerate(node_ids)
    ]


def build_step(node_id):
    return {
        "title": f"Write {node_id}",
        "description": f"Create {node_id}.txt",
        "role": "backend",
        "files": [f"{node_id}.txt"],
        "completion_signals": [{"type": "test_passes", "command": f"test -f {node_id}.txt"}],
    }


def create_bin_directory(harness, venv_bin_directory):
    """Create the only directory on Bernstein's PATH, so that it cannot find a real agent."""
    bin_directory = harness.root / "bin"
    # Bernstein's preflight check looks for "generic", and its adapter runs "generic-cli".
    for name in ("generic", "generic-cli"):
        write_file(bin_directory / name, AGENT_SCRIPT)
        (bin_directory / name).chmod(0o755)
    for name in ALLOWED_PROGRAMS.split():
        (bin_directory / name).symlink_to(shutil.which(name, path=harness.env["PATH"]))
    for name in ("bernstein", "bernstein-worker"):
        (bin_directory / name).symlink_to(venv_bin_directory / name)
    return bin_directory


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
