"""Operations on a repository's remotes. Every one has a timeout, and none prompts or force-pushes."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from crwd.model.stop_reasons import StopReason
from crwd.tools.forges.errors import ForgeError
from crwd.tools.git.command import GitResult, GitTimeoutError
from crwd.tools.git.repository import Repository

LIST_TIMEOUT_SECONDS = 60.0
TRANSFER_TIMEOUT_SECONDS = 600.0

_FAILURE_STATUSES = range(1, 256)
_NON_INTERACTIVE_VARIABLES = {"SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}
_NETWORK_ERROR_PATTERN = re.compile(
    r"could not resolve|couldn't connect|failed to connect|connection (refused|reset|closed)|timed out"
    r"|unreachable|returned error: (5\d\d|429)|early EOF|unexpected disconnect"
    # The server or a proxy closed the connection: the messages of curl, GnuTLS, OpenSSL and OpenSSH.
    r"|empty reply from server|(recv|send) failure|transfer closed|was not closed cleanly|broken pipe"
    r"|non-properly terminated|error in the pu(ll|sh) function|SSL_ERROR_SYSCALL|unexpected eof"
    r"|closed by remote host",
    re.IGNORECASE,
)
_URL_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/\s]+@")


@dataclass(frozen=True)
class Remote:
    repository: Repository
    name: str

    def list_urls(self, *, push: bool = False) -> list[str]:
        """Return the fetch or `push` URL as configured, and then as `insteadOf` rewrites it."""
        push_url = push and _get_setting(self.repository, f"remote.{self.name}.pushurl")
        configured_url = push_url or _get_setting(self.repository, f"remote.{self.name}.url")
        rewritten_url = self.repository.git("remote", "get-url", *["--push"] * push, "--", self.name).text
        return [configured_url, rewritten_url]

    def get_branch_tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        result = self._run_git("ls-remote", "--end-of-options", self.name, ref, timeout=LIST_TIMEOUT_SECONDS)
        lines = result.text.split("\n")
        return next((line.split("\t")[0] for line in lines if line.endswith(f"\t{ref}")), None)

    def require_base_tip(self, branch: str) -> str:
        if tip := self.get_branch_tip(branch):
            return tip
        message = f"Remote {self.name} has no branch {branch}. Push it, or name another base."
        raise ForgeError(StopReason.BASE_MISSING, message)

    def fetch_commit(self, commit: str) -> None:
        """Fetch the objects of `commit` unless it is present. Update no ref."""
        if not self.repository.resolve_commit(commit):
            options = "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no"
            self._run_git("fetch", *options, "--end-of-options", self.name, commit)

    def push_commit(self, commit: str, branch: str, *, dry_run: bool = False) -> None:
        """Fast-forward the remote's `branch` to `commit`, and push no other ref."""
        if not dry_run and (self.repository.git_dir / "lfs/objects").is_dir():
            # LFS normally uploads from its pre-push hook, but crwd disables hooks.
            self._run_git("lfs", "push", "--", self.name, commit)
        options = "--porcelain", "--no-follow-tags", "--recurse-submodules=no", *["--dry-run"] * dry_run
        refspec = f"{commit}:refs/heads/{branch}"
        result = self._run_git("push", *options, "--end-of-options", self.name, refspec, allow=[1])
        if rejection := re.search(r"^!\t\S+\t(.*)", result.text, re.MULTILINE):
            message = (
                f"Remote {self.name} rejected the push of {commit[:12]} to {branch}: {rejection[1]}. "
                "crwd never force-pushes. If that branch has other commits, merge them or delete the branch."
            )
            raise ForgeError(StopReason.PUSH_REJECTED, f"{message}\n{_strip_credentials(result.stderr)}")
        if result.status:
            raise self._classify_failure(result)

    def _run_git(
        self, *args: str, allow: Collection[int] = (), timeout: float = TRANSFER_TIMEOUT_SECONDS
    ) -> GitResult:
        git = replace(self.repository.git, env={**self.repository.git.env, **_NON_INTERACTIVE_VARIABLES})
        try:
            result = git(*args, allow=_FAILURE_STATUSES, timeout=timeout)
        except GitTimeoutError as error:
            message = f"Remote {self.name} did not respond: {error}."
            raise ForgeError(StopReason.REMOTE_UNAVAILABLE, message) from error
        if result.status and result.status not in allow:
            raise self._classify_failure(result)
        return result

    def _classify_failure(self, result: GitResult) -> ForgeError:
        message = (
            f"git {result.subcommand} failed for remote {self.name}: {_strip_credentials(result.stderr)}"
        )
        if _NETWORK_ERROR_PATTERN.search(result.stderr):
            return ForgeError(StopReason.REMOTE_UNAVAILABLE, message)
        remedy = "git must be able to authenticate without a prompt: see `gh auth setup-git`."
        return ForgeError(StopReason.REMOTE_REFUSED, f"{message}\n{remedy}")


def list_remotes(repository: Repository) -> list[Remote]:
    return [Remote(repository, name) for name in repository.git("remote").text.splitlines()]


def get_pull_remote(repository: Repository, branch: str) -> Remote:
    return choose_remote(repository, f"branch.{branch}.remote")


def get_push_remote(repository: Repository, branch: str) -> Remote:
    return choose_remote(repository, f"branch.{branch}.pushRemote", "remote.pushDefault")


def choose_remote(repository: Repository, *config_keys: str) -> Remote:
    """Return the first remote that `config_keys` name, else `origin`, else the repository's only remote."""
    remotes = {remote.name: remote for remote in list_remotes(repository)}
    candidates = [*(_get_setting(repository, key) for key in config_keys), "origin"]
    if len(remotes) == 1:
        candidates += remotes
    for name in candidates:
        if name in remotes:
            return remotes[name]
    message = (
        "A pull request needs a remote, and the repository has none named origin. "
        "Add it: git remote add origin URL"
    )
    raise ForgeError(StopReason.REMOTE_MISSING, message)


def _get_setting(repository: Repository, key: str) -> str:
    return repository.git("config", "--get", key, allow=[1]).text


def _strip_credentials(text: str) -> str:
    return _URL_CREDENTIALS_PATTERN.sub("", text)
