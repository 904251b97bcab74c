"""Parses YAML or JSON text into a node tree, and explains syntax errors.

There are two parsers. libyaml, through PyYAML, is about twenty times as fast, but implements YAML 1.1: it
rejects JSON's surrogate pairs (`"\\ud83d\\ude80"`), `[::1]`, `&a.b` and a block scalar that starts with a
tab, and its errors omit the offending character. Text that it rejects goes to ruamel.yaml's pure-Python
YAML 1.2 parser, whose result is final. Neither one resolves scalars, so YAML 1.1's types never apply.
"""

from contextlib import suppress

from ruamel import yaml as ruamel_yaml
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from crwd.tools.diagnostics import Diagnostics, find_paste_hint
from crwd.tools.plan_file.composer import Composer, get_line_number
from crwd.tools.plan_file.nodes import Node

try:
    import yaml as pyyaml
    from yaml import CBaseLoader
except ImportError:  # PyYAML's wheels include libyaml, but a build from source may not.
    HAS_LIBYAML = False
else:
    HAS_LIBYAML = True

_INVALID_YAML = "the file is not valid YAML"
# ruamel.yaml raises these, without a position, for an escape above U+10FFFF or an unknown %YAML version.
_UNMARKED_ERRORS = (ValueError, OverflowError, AssertionError)


def parse_yaml(text: str, diagnostics: Diagnostics) -> Node:
    """Return the root node of the single document in `text`."""
    if HAS_LIBYAML:
        with suppress(pyyaml.YAMLError, UnicodeError):
            events = pyyaml.parse(text, CBaseLoader)
            return Composer(events, pyyaml.events, text, diagnostics).compose_document()
    try:
        events = ruamel_yaml.YAML(typ="base", pure=True).parse(text)
        return Composer(events, ruamel_yaml.events, text, diagnostics).compose_document()
    except MarkedYAMLError as error:
        diagnostics.raise_fatal_error(*_describe_syntax_error(error, text))
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = f"YAML does not allow the character U+{error.character:04X}; remove it"
        diagnostics.raise_fatal_error(line, message)
    except _UNMARKED_ERRORS as error:
        diagnostics.raise_fatal_error(None, f"{_INVALID_YAML}: {error}")


def _describe_syntax_error(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    """Return the line number of `error`, and a message that ends with the most likely fix."""
    lines = text.rstrip("\n").split("\n")
    line = min(get_line_number(error.problem_mark), len(lines))
    message = f"{_INVALID_YAML}: {error.problem}"
    if error.context_mark and (context_line := get_line_number(error.context_mark)) < line:
        message += f" ({error.context} from line {context_line})"
    if "\t" in lines[line - 1]:
        return line, f"{message}; use spaces, not tabs"
    if hint := find_paste_hint(text, line):
        return line, f"{message}; {hint}"
    if "escape" in str(error.problem):
        return line, f"{message}; double the backslash, or use single quotes"
    return line, (
        f"{message}; check the indentation, brackets and quotes, "
        "and quote any text that contains `: ` or starts with punctuation"
    )
