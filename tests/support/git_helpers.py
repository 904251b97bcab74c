"""Values and shell scripts that the git tests share."""

MISSING_COMMIT = "1" * 40


def make_repository_script(path):
    """Return a script that creates a repository at `path`, with one commit of the file `f`."""
    return f"git init -q {path}; echo x >{path}/f; git -C {path} add f; git -C {path} commit -qm f"


def create_diverged_commits(user, tip_files, head_files):
    tip = user.commit_files(tip_files)
    user.run_script("git checkout -qb side HEAD~")
    return tip, user.commit_files(head_files)
