"""The parts of a change that its reviewer is shown."""

from hypothesis import given
from hypothesis import strategies as st

from crwd.policy.scope import MAX_LISTED_PATHS, find_verify_edits, fold_paths

FILES = {
    "Makefile": "test:\n\t./ci/run.sh src/app.py\n",
    "ci/run.sh": ". ./common.sh\n",
    "ci/common.sh": "",
    "src/app.py": "import tools/release.sh",
    "tools/release.sh": "",
}


def test_verify_edits_are_files_that_commands_run_or_are_configured_by():
    changed_paths = [*FILES, "check.py", "tests/conftest.py", "tests/test_app.py"]
    edits = find_verify_edits(
        changed_paths, ["make test", "python ./check.py"], FILES, lambda paths: map(FILES.get, paths)
    )
    assert edits == ("Makefile", "ci/run.sh", "ci/common.sh", "check.py", "tests/conftest.py")


@given(st.dictionaries(st.sampled_from(["a/", "a/b/", "a/b/c/", "d/", "d/e/"]), st.integers(0, 400)))
def test_folded_paths_cover_every_path_within_limit(counts):
    paths = [
        "test.sh",
        *(f"{directory}{index}" for directory, count in counts.items() for index in range(count)),
    ]
    folded = fold_paths(paths)
    directories = tuple(path for path in folded if path.endswith("/"))
    assert len(folded) <= MAX_LISTED_PATHS
    assert all(path in folded or path.startswith(directories) for path in paths)
    assert not directories or len(paths) > MAX_LISTED_PATHS
