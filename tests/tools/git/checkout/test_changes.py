import pytest

from crwd.tools.git.checkout import Scope


def set_scope(lane, *region_paths):
    lane.checkout.scope = Scope(frozenset(region_paths), lane.repository.get_tree(lane.base))


@pytest.mark.parametrize("exclude_file", [".git/info/exclude", "~/ignore"])
def test_personal_rules_hide_only_by_products_in_scope(user, open_lane, exclude_file):
    user.run_script(f"git config core.excludesFile '~/ignore'; echo '*' >{exclude_file}")
    lane = open_lane()
    work = {"src/001.sql", "src/build/rules.py", "src/.env.example", "settings.local.json"}
    by_products = [
        "src/.env",
        "src/.b.txt.swp",
        "src/node_modules/x.js",
        "src/env/pyvenv.cfg",
        "src/env/x.py",
    ]
    lane.agent.write_files(dict.fromkeys([*work, *by_products, "notes.md"], "x") | {"src/tool": "\0"})

    set_scope(lane, "src", "settings.local.json")
    assert lane.snapshot_changed_paths() == work
    set_scope(lane)
    assert lane.snapshot_changed_paths() == {*work, "notes.md"}


def test_file_named_by_region_is_included_unless_copied_or_unedited(user, with_submodule, open_lane):
    user.commit_files({".gitignore": "*.log\nhidden/\n"})
    user.write_files({"copied.log": "secret"})
    lane = open_lane(keep_paths=["cache", "link"])
    work = {"hidden/named", "cache/named", "edited.log"}
    set_scope(lane, *work, "copied.log", "generated.log", "link", "absent", "lib/f", ".git/config", "src")
    lane.checkout.copy_files(user.path, ["copied.log"])
    lane.agent.write_files({"edited.log": "", "generated.log": ""})
    lane.checkout.mark_setup_artifacts()

    lane.agent.write_files(dict.fromkeys([*work, "copied.log", "hidden/other", "src/other.log"], "agent"))
    lane.agent.run_script("ln -s /nonexistent link")

    assert lane.snapshot_changed_paths() == work


@pytest.mark.parametrize("state", ["snapshot", "committed", "restored", "restored commit"])
def test_added_file_is_dropped_once_ignored_unless_base_tracks_it(lane, state):
    lane.agent.write_files({"local/key": "secret", "named": ""})
    tree = lane.checkout.snapshot_tree()
    commit = lane.repository.create_commit(tree, [lane.base], "work")
    if state == "committed":
        lane.checkout.advance_head(commit)
    elif state != "snapshot":
        lane.checkout.reset_files(commit if state == "restored commit" else lane.base, tree)
    set_scope(lane, "named", "local")

    lane.agent.write_files({".gitignore": "local/\nnamed\n*.txt\n"})

    assert lane.snapshot_changed_paths() == {".gitignore", "named"}
    lane.agent.write_files({".gitignore": "*.log\n"})
    assert lane.snapshot_changed_paths() == {"local/key", "named"}


def test_ignored_file_of_base_is_included_again_after_its_deletion(user, open_lane):
    user.run_script("echo x >kept.log; git add -f kept.log; git commit -m log")
    lane = open_lane()
    lane.agent.run_script("rm kept.log")
    assert lane.snapshot_changed_paths() == {"kept.log"}
    lane.agent.run_script("git checkout kept.log")
    assert lane.snapshot_changed_paths() == set()


def test_symlink_at_tracked_keep_path_is_omitted(open_lane):
    lane = open_lane(keep_paths=["a.txt"])
    lane.agent.run_script("ln -sf /nonexistent a.txt")
    assert lane.snapshot_changed_paths() == set()


def test_compiled_file_is_included_only_in_region(lane):
    lane.checkout.scope = Scope(frozenset({"fixtures"}))
    lane.agent.run_script(
        "mkdir fixtures; cp /bin/sh fixtures/elf; cp /bin/sh test_binary; printf '\\0' >image"
    )
    assert lane.snapshot_changed_paths() == {"fixtures/elf", "image"}


def test_executable_bit_is_no_modification(lane):
    lane.agent.run_script("chmod +x a.txt; echo edit >>src/b.txt")
    assert lane.checkout.list_modified_files() == ["src/b.txt"]
