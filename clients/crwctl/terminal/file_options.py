"""Parameter types whose value is the content of a file, or of stdin for `-`."""

import json
from collections import Counter
from typing import Any, override

import click


class TextFile(click.File):
    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if ctx and ctx.resilient_parsing:  # During shell completion, reading stdin would block forever.
            return None
        content = click.File("rb").convert(value, param, ctx).read()
        file_name = "stdin" if value == "-" else value
        try:
            return self.parse_content(content)
        except UnicodeDecodeError as error:
            line_number = error.object.count(b"\n", 0, error.start) + 1
            message = f"{file_name}:{line_number}: invalid UTF-8; save the file as UTF-8"
        except json.JSONDecodeError as error:
            excerpt = error.doc[error.pos :].partition("\n")[0][:20]
            position = f"at {excerpt!r}" if excerpt else "at the end of the line"
            message = f"{file_name}:{error.lineno}: invalid JSON: {error.msg.removesuffix(' at')} {position}"
        except (ValueError, RecursionError) as error:
            message = f"{file_name}: {error}"
        self.fail(message, param, ctx)

    def parse_content(self, content: bytes) -> Any:
        return content.decode("utf-8-sig").replace("\r\n", "\n")


class JsonArrayFile(TextFile):
    @override
    def parse_content(self, content: bytes) -> list[Any]:
        items = json.loads(content, object_pairs_hook=_reject_duplicate_keys)
        if not isinstance(items, list):
            raise ValueError("the top-level value is not an array; expected [{...}, {...}]")
        return items


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"an object has the field {key!r} twice")
    return dict(pairs)
