"""Reads and validates a plan's regions and its other repository paths."""

import posixpath

from crwd.model.regions import Region, find_path_error, parse_region, to_region_key
from crwd.tools.diagnostics import Diagnostics, quote_text
from crwd.tools.plan_file.field_specs import REGION_CHANGES, REGION_FIELDS, REGION_KINDS
from crwd.tools.plan_file.fields import FieldReader
from crwd.tools.plan_file.nodes import MappingNode, Node


def read_paths(fields: FieldReader, name: str, diagnostics: Diagnostics) -> tuple[str, ...]:
    """Return the normalized paths in the list field `name`, without duplicates."""
    paths = []
    for scalar in fields.read_scalars(name):
        path = posixpath.normpath(scalar.text.strip())
        error = "is the whole repository; name what is in it" if path == "." else _find_plan_path_error(path)
        if error:
            diagnostics.add_error(scalar.line, f"the `{name}` path {quote_text(scalar.text)} {error}")
        paths.append(path)
    return tuple(dict.fromkeys(paths))


def read_region(issue_fields: FieldReader, node: Node, diagnostics: Diagnostics) -> Region | None:
    """Read `node`, an item of an issue's `regions`, in its string or its mapping form."""
    if isinstance(node, MappingNode):
        return _read_region_mapping(FieldReader(node, "the region", REGION_FIELDS, diagnostics))
    scalar = issue_fields.validate_scalar("regions", node)
    if scalar is None:
        return None
    region = parse_region(scalar.text)
    if error := _find_plan_path_error(region.path):
        diagnostics.add_error(node.line, f"the path of region {quote_text(scalar.text)} {error}")
    return region


def _read_region_mapping(fields: FieldReader) -> Region | None:
    path = fields.read_required_string("path")
    symbol = fields.read_string("symbol")
    kind = fields.read_choice("kind", REGION_KINDS)
    change = fields.read_choice("change", REGION_CHANGES)
    is_exclusive = fields.read_boolean("exclusive")
    if kind == "symbol" and not symbol:
        fields.require_value("symbol")
    elif symbol and kind not in (None, "symbol"):
        fields.add_error("symbol", f"a region of kind `{kind}` has no `symbol`; remove one of the two")
    if not path:
        return None
    normalized_path = posixpath.normpath(path)
    if error := _find_plan_path_error(normalized_path):
        fields.add_error("path", f"the path of region {quote_text(path)} {error}")
    is_tree = path.endswith("/") or normalized_path == "."
    return Region(
        path=normalized_path,
        kind=kind or ("symbol" if symbol else "tree" if is_tree else "file"),
        symbol=symbol,
        change=change or "edit",
        exclusive=bool(is_exclusive),
    )


def _find_plan_path_error(path: str) -> str | None:
    if "\n" in path:
        return "spans several lines; write a list, with a `- ` before each path"
    if ".git" in to_region_key(path.lower()):
        return "is inside .git, which belongs to git; name a working file"
    return find_path_error(path)
