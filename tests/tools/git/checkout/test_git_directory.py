def test_refs_are_copied_and_refreshed_without_remotes_or_pins(user, tmp_shell, open_lane):
    user.run_script("git tag -am release v1.0; git branch -- café; git clone -q . ../clone")
    clone = tmp_shell.enter_directory("clone")
    clone.commit_files({"new": ""})
    list_refs = "git for-each-ref --format='%(objectname) %(*objectname) %(refname) %(symref)'"
    expected_refs = clone.run_script(f"{list_refs}; git update-ref refs/crwd/run/x HEAD")
    lane = open_lane(clone)

    assert lane.agent.run_script(list_refs) == expected_refs
    assert lane.agent.run_script("git describe --abbrev=0; git diff --name-only origin...") == "v1.0\nnew"
    assert lane.agent.run_script("git fsck; git push -q origin main || echo rejected") == "rejected"

    lane.agent.run_script("git branch -f main v1.0; git tag -d v1.0")
    lane.checkout.reset_files(lane.base)
    assert lane.agent.run_script(list_refs) == expected_refs


def test_filters_drivers_and_attributes_are_inherited(user, open_lane):
    user.run_script("""
        git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z'
        git config diff.size.textconv 'wc -c <'; git config merge.fixed.driver 'echo merged >%A'
        git config core.attributesFile ~/attributes; echo 'a.txt filter=up' >~/attributes
        echo 'b.txt diff=size merge=fixed' >.git/info/attributes
        git switch -qc other; echo other >src/b.txt; git commit -am other; git switch -q main
    """)
    lane = open_lane()
    assert lane.agent.run_script("touch a.txt; git status -s; git show --textconv other:src/b.txt") == "6"
    script = "echo mine >src/b.txt; git commit -qam mine; git merge other >/dev/null; cat src/b.txt"
    assert lane.agent.run_script(script) == "merged"


def test_global_hooks_do_not_run(user, open_lane):
    user.run_script("""
        mkdir ~/hooks; ln -s /bin/false ~/hooks/pre-commit; git config --global core.hooksPath ~/hooks
        git config --global hook.lint.event pre-commit; git config --global hook.lint.command false
    """)
    open_lane().agent.run_script("git commit --allow-empty -m mine")
