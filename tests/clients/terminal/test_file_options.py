"""Parsing of options that name a file."""

import re

import click
import pytest

from crwctl.terminal.file_options import JsonArrayFile


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_array_file_accepts_bom_utf16_and_crlf(tmp_path, encoding):
    (file := tmp_path / "decided.json").write_text('[\r\n{"reason": "Naïve."}\r\n]', encoding=encoding)

    assert JsonArrayFile()(str(file)) == [{"reason": "Naïve."}]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b'[\n{"reason": "Na\xefve."}]', "decided.json:2: invalid UTF-8"),
        (b"```json\n[]\n```", "decided.json:1: invalid JSON: Expecting value at '```json'"),
        (b'[{"key": "a", "key": "b"}]', "has the field 'key' twice"),
        (b"null", "not an array"),
    ],
)
def test_invalid_json_array_file_reports_cause(tmp_path, content, expected_message):
    (file := tmp_path / "decided.json").write_bytes(content)

    with pytest.raises(click.BadParameter, match=re.escape(expected_message)):
        JsonArrayFile()(str(file))
