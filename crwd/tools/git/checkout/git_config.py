"""The config file of a checkout's `.git`."""

import os
import re
from collections.abc import Mapping

# A submodule's relative URL needs a remote, so the URL that the user's git resolved is inherited.
_INHERITED_SETTING_PATTERN = re.compile(
    r"user\.(name|email)|core\.(abbrev|attributesfile|autocrlf|eol|excludesfile|whitespace)"
    r"|submodule\..+\.url|(filter|diff|merge)\..+\.\w+|merge\.(default|renormalize)|transcrypt\..+"
)
_HOOK_COMMAND_PATTERN = re.compile(r"(hook\..+)\.command")
_DISABLED_SETTINGS = (
    "core.bare",
    "core.fsmonitor",
    "core.sparseCheckout",
    "commit.gpgSign",
    "maintenance.auto",
    "submodule.recurse",
)


def render_config(user_config: Mapping[str, str]) -> str:
    lines = []
    for key, value in _build_settings(user_config).items():
        section, *subsection, name = key.split(".")
        header = f"{section} {_quote_value('.'.join(subsection))}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {_quote_value(value)}\n")
    return "".join(lines)


def _build_settings(user_config: Mapping[str, str]) -> dict[str, str]:
    settings = {key: value for key, value in user_config.items() if _INHERITED_SETTING_PATTERN.fullmatch(key)}
    hooks = filter(None, map(_HOOK_COMMAND_PATTERN.fullmatch, user_config))
    settings |= dict.fromkeys([*_DISABLED_SETTINGS, *(f"{hook[1]}.enabled" for hook in hooks)], "false")
    # The reflog records the commits that an agent makes and then abandons.
    settings |= {"core.repositoryFormatVersion": "0", "core.logAllRefUpdates": "true", "gc.auto": "0"}
    if object_format := user_config.get("extensions.objectformat"):
        settings |= {"core.repositoryFormatVersion": "1", "extensions.objectFormat": object_format}
    if "core.hookspath" in user_config:  # Conditional, because some hook installers fail when it is set.
        settings["core.hooksPath"] = os.devnull
    return settings


def _quote_value(value: str) -> str:
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", value).replace("\n", r"\n") + '"'
