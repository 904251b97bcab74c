"""Helpers shared by the close tests."""


def list_reviewed_paths(harness, call):
    """Return the paths that changed in the commit range that `call` reviewed."""
    return set(harness.run_git("diff", "--name-only", call.base, call.head).split())
