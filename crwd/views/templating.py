"""The settings that all of crwd's Markdown templates share."""

from collections.abc import Callable
from typing import Any

import jinja2

from crwd.tools.package_files import read_package_files

_SOURCES = read_package_files("**/*.md.j2")


def create_template_loader(
    package: str,
    directory: str,
    finalize: Callable[[object], str] | None = None,
    **filters: Callable[[Any], object],
) -> Callable[[str], jinja2.Template]:
    """Return a function that loads `directory/NAME.md.j2`. `finalize` is applied to every printed value."""
    prefix = "/".join([*package.split(".")[1:], directory])
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _SOURCES.get(f"{prefix}/{name}")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=finalize,
    )
    environment.filters.update(filters)
    return lambda name: environment.get_template(f"{name}.md.j2")
