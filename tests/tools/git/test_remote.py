import socketserver
import threading

import pytest

from crwd.tools.forges.errors import ForgeError
from crwd.tools.git import remote
from crwd.tools.git.remote import Remote
from crwd.tools.git.repository import Repository
from tests.support.github import SLUG
from tests.support.programs import write_program


def test_refused_connection_and_timeout_raise_remote_unavailable(harness, closed_port, monkeypatch):
    origin = Remote(Repository(harness.repo / ".git", harness.env), "origin")
    harness.run_git("remote", "add", "origin", f"http://pat:secret@127.0.0.1:{closed_port}/{SLUG}")
    with pytest.raises(ForgeError) as error:
        origin.get_branch_tip("main")
    assert error.value.reason == "remote_unavailable"
    assert "secret" not in str(error.value)

    harness.run_git("remote", "set-url", "origin", str(harness.repo))
    harness.run_git("config", "remote.origin.uploadpack", "sleep 600 #")
    monkeypatch.setattr(remote, "LIST_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(ForgeError, match="did not respond") as error:
        origin.get_branch_tip("main")
    assert error.value.reason == "remote_unavailable"


def test_lfs_objects_are_pushed_before_commit(harness, github):
    write_program(harness.root / "git-lfs", f'echo "$@" > {harness.root}/arguments; exit 1')
    (harness.repo / ".git/lfs/objects").mkdir(parents=True)
    repository = Repository(harness.repo / ".git", harness.env | {"GIT_EXEC_PATH": str(harness.root)})
    tip = repository.get_branch_tip("main")
    with pytest.raises(ForgeError, match="git lfs"):
        Remote(repository, "origin").push_commit(tip, "topic")
    assert (harness.root / "arguments").read_text() == f"push -- origin {tip}\n"
    assert "topic" not in github.list_branches()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_connection_that_the_server_drops_raises_remote_unavailable(harness, scheme):
    class DroppingHandler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(2**16)

    with socketserver.TCPServer(("127.0.0.1", 0), DroppingHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        harness.run_git("remote", "add", "origin", f"{scheme}://127.0.0.1:{server.server_address[1]}/{SLUG}")
        with pytest.raises(ForgeError) as error:
            Remote(Repository(harness.repo / ".git", harness.env), "origin").get_branch_tip("main")
    assert error.value.reason == "remote_unavailable", error.value
