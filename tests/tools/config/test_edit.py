import pytest

from crwd.tools.config import RoleTable, read_config, set_role, unset_role
from tests.tools.config.helpers import get_error_message


def test_set_role_creates_missing_file(tmp_path):
    config_path = tmp_path / "new/config.toml"
    set_role(config_path, "default", {"backend": "command", "command": ("agent", "-q"), "model": None})
    assert config_path.read_text() == '[roles.default]\nbackend = "command"\ncommand = ["agent", "-q"]\n'


def test_edits_preserve_comments_symlink_and_mode(config_path, tmp_path):
    symlink_target = tmp_path / "dotfile"
    symlink_target.write_text('# Mine.\n[roles.critic]\nmodel = "small"  # cheap\n')
    symlink_target.chmod(0o600)
    config_path.symlink_to(symlink_target)
    set_role(config_path, "critic", {"model": "large", "effort": "low"})
    unset_role(config_path, "critic", ["effort"])
    assert symlink_target.read_text() == '# Mine.\n[roles.critic]\nmodel = "large"  # cheap\n'
    assert symlink_target.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [config_path, symlink_target]


def test_unset_role_preserves_comment_of_next_table(config_path):
    config_path.write_text('[roles.critic]\nmodel = "a"\n\n# A small laptop.\n[limits]\nlanes = 2\n')
    set_role(config_path, "explorer", {"model": "b"})
    unset_role(config_path, "critic")
    assert (
        config_path.read_text().strip()
        == '# A small laptop.\n[limits]\nlanes = 2\n\n[roles.explorer]\nmodel = "b"'
    )


@pytest.mark.parametrize(
    "text",
    [
        '[roles.critic]\nmodel = "a"\n[limits]\nlanes = 2\n[roles.explorer]\nmodel = "b"',
        '[roles]\ncritic = {model = "a"}\nexplorer = {model = "b"}\n[limits]\nlanes = 2',
        '[roles]\ncritic.model = "a"\nexplorer.model = "b"\n[limits]\nlanes = 2',
        'roles.critic.model = "a"\nroles.explorer.model = "b"\nlimits.lanes = 2',
        'roles = {critic = {model = "a"}, explorer = {model = "b"}}\nlimits.lanes = 2',
    ],
)
def test_edits_support_every_toml_table_syntax(config_path, text):
    config_path.write_text(text)
    set_role(config_path, "critic", {"effort": "low"})
    set_role(config_path, "default", {"model": "c"})
    unset_role(config_path, "critic", ["model"])
    unset_role(config_path, "explorer")
    config = read_config(config_path)
    assert config.roles == {"critic": RoleTable(effort="low"), "default": RoleTable(model="c")}
    assert config.limits.lanes == 2


@pytest.mark.usefixtures("codex_rejecting_effort")
@pytest.mark.parametrize(
    ("edit_role", "name", "fields", "message"),
    [
        (set_role, "critc", {"model": "a"}, "did you mean `critic`?"),
        (set_role, "critic", {"backend": "codx"}, "did you mean `codex`?"),
        (set_role, "critic", {"effort": "unsupported"}, "no such effort"),
        (unset_role, "critc", [], "did you mean `critic`?"),
        (unset_role, "critic", ["modle"], "did you mean `model`?"),
    ],
)
def test_rejected_edit_leaves_file_unchanged(config_path, edit_role, name, fields, message):
    config_path.write_text('roles.default.backend = "codex"\n')
    assert message in get_error_message("bad_config", edit_role, config_path, name, fields)
    assert config_path.read_text() == 'roles.default.backend = "codex"\n'


def test_unset_role_removes_misspelled_role(config_path):
    config_path.write_text('[roles.critc]\nmodel = "a"\n')
    unset_role(config_path, "critc")
    assert read_config(config_path).roles == {}


def test_unset_role_does_not_create_file(config_path):
    unset_role(config_path, "critic")
    assert not config_path.exists()
