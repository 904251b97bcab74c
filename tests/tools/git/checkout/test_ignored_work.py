from crwd.tools.git.checkout import Scope
from crwd.tools.git.checkout.ignored_work import MAX_FILES_PER_DIRECTORY, MAX_TOTAL_BYTES


def list_ignored_work(lane, *region_paths):
    lane.checkout.scope = Scope(frozenset(region_paths))
    lane.checkout.snapshot_tree()
    tree = lane.checkout.snapshot_ignored_work()
    return tree and set(lane.repository.list_tree(tree).files)


def test_only_source_files_in_scope_are_saved(user, open_lane):
    user.commit_files({".gitignore": "*.log\n*.sql\nbuild/\nlib/\nnode_modules/\n", "web/package.json": "{}"})
    user.write_files({"copied.sql": ""})
    lane = open_lane(keep_paths=["kept"])
    lane.checkout.copy_files(user.path, ["copied.sql"])
    lane.agent.write_files({"setup.sql": ""})
    lane.checkout.mark_setup_artifacts()
    generated = ["x.log", "build/x.c", "web/build/x.js", "web/node_modules/x.js", "kept/x.sql", "setup.sql"]
    lane.agent.write_files(dict.fromkeys(generated, "x") | {"src/lib/x.o": "\0"})
    assert list_ignored_work(lane) is None

    work = {"src/new/001.sql", "src/build/rules.py", "src/lib/util.js"}
    lane.agent.write_files(dict.fromkeys([*work, "src/new/visible", "top.sql"], "x"))

    assert list_ignored_work(lane, "src") == work
    assert list_ignored_work(lane) == {*work, "top.sql"}
    assert list_ignored_work(lane, "build") == {"build/x.c"}
    assert lane.snapshot_changed_paths() == {"src/new/visible"}


def test_large_files_and_directories_are_not_saved(user, open_lane):
    user.commit_files({".gitignore": "*.csv\ngenerated/\n"})
    lane = open_lane()
    generated = {f"generated/{index}" for index in range(MAX_FILES_PER_DIRECTORY + 1)}
    lane.agent.write_files(
        dict.fromkeys([*generated, "small.csv"], "x") | {"large.csv": "x" * MAX_TOTAL_BYTES}
    )
    assert list_ignored_work(lane) == {"small.csv"}
    assert list_ignored_work(lane, "generated") == generated
