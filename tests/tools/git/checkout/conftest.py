import pytest

from tests.support.git_helpers import make_repository_script


class Lane:
    """A checkout that is reset to the HEAD of the repository at `source`, and an agent's shell in it."""

    def __init__(self, source, pool, repository):
        self.repository = repository
        self.base = repository.resolve_commit("HEAD", source.path)
        self.checkout = pool.lease_checkout("agent", "lane")
        self.checkout.reset_files(self.base)
        self.agent = source.enter_directory(self.checkout.path)

    def snapshot_changed_paths(self):
        """Take a snapshot, and return the paths in which it differs from `base`."""
        return set(self.repository.list_changed_paths(self.base, self.checkout.snapshot_tree()))

    def read_work_files(self):
        files = self.agent.read_files()
        return {name: content for name, content in files.items() if not name.startswith(".git/")}


@pytest.fixture
def open_lane(user, create_pool):
    def open_lane(source=user, keep_paths=()):
        repository = source.open_repository()
        return Lane(source, create_pool(repository, keep_paths=keep_paths), repository)

    return open_lane


@pytest.fixture
def lane(open_lane):
    return open_lane()


@pytest.fixture
def with_submodule(user, tmp_shell):
    tmp_shell.run_script(make_repository_script("library"))
    user.run_script(f"git submodule add -q {tmp_shell.path}/library lib; git config submodule.recurse true")
    user.commit_files()
