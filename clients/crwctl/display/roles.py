"""Formats the role assignments."""

import shlex
from collections.abc import Iterator

from crwctl.display.text import format_section, format_table
from crwd.protocol.responses import Role, Roles


def format_roles(listing: Roles) -> Iterator[str]:
    yield f"Configuration: {listing['config']}"
    yield from format_section("Roles", format_role_table(listing["roles"]))
    yield from format_section("Problem", (listing["problem"] or "").splitlines())


def format_role_table(roles: dict[str, Role]) -> Iterator[str]:
    return format_table(
        [name, role["backend"], role["model"] or "", role["effort"] or "", shlex.join(role["command"] or ())]
        for name, role in roles.items()
    )
