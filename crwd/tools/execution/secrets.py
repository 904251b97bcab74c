"""Detects secrets in environment variables, and redacts them from text."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Self
from urllib.parse import unquote

from crwd.model.base import Model

GIT_CONFIG_ENTRY_PATTERN = re.compile(r"GIT_CONFIG_(KEY|VALUE)_\d+")

_MIN_SECRET_LENGTH = 8
_SECRET_NAME_PATTERN = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?![A-Z])"
    r"|(^|_)(PAT|PASS|PWD|AUTH|AUTHORIZATION|COOKIE|HEADERS)(_|$)",
    re.IGNORECASE,
)
_PROVIDER_NAME_PATTERN = re.compile(
    r"(^|_)(ANTHROPIC|BEDROCK|CEREBRAS|CLAUDE|CODEX|COHERE|COPILOT|CURSOR|DASHSCOPE|DEEPSEEK|FIREWORKS|GEMINI"
    r"|GH|GITHUB|GOOGLE_API|GOOGLE_GENERATIVE_AI|GROQ|HF|HUGGINGFACE|HUGGING_FACE|LITELLM|MISTRAL|MOONSHOT"
    r"|OLLAMA|OPENAI|OPENCODE|OPENROUTER|PERPLEXITY|TOGETHER|XAI)(_|$)",
    re.IGNORECASE,
)
_PROVIDER_TOKEN_PATTERN = re.compile(r"\b(gh[opusr]_|github_pat_|sk-ant-|sk-proj-)[\w-]{20,}")
_HEADER_TOKEN_PATTERN = re.compile(r"(?:\bbearer |\bbasic |key: ?|token: ?)([\w.~+/=-]+)", re.IGNORECASE)
_URL_PASSWORD_PATTERN = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
# If the flag is set, the cloud credentials with that prefix are model provider credentials.
_CLOUD_PREFIXES_BY_FLAG = {"CLAUDE_CODE_USE_BEDROCK": "AWS_", "CLAUDE_CODE_USE_VERTEX": "GOOGLE_"}


class Secrets(Model):
    """Recognizes secrets by digest and stores no plaintext, so it can be kept after its run has ended."""

    salt: str
    # The first code point, the length and the salted digest of each secret. Sorted by descending length, so
    # that a secret which contains another is redacted completely.
    marks: tuple[tuple[int, int, str], ...]

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> Self:
        salt = os.urandom(16).hex()
        secrets = {secret for secret in _extract_secrets(variables) if len(secret) >= _MIN_SECRET_LENGTH}
        marks = (
            (ord(secret[0]), len(secret), _compute_digest(salt, secret))
            for secret in sorted(secrets, key=len, reverse=True)
        )
        return cls(salt=salt, marks=tuple(marks))

    def redact_text(self, text: str) -> str:
        for first_code_point, length, digest in self.marks:
            start = -1
            while 0 <= (start := text.find(chr(first_code_point), start + 1)) <= len(text) - length:
                if _compute_digest(self.salt, candidate := text[start : start + length]) == digest:
                    text = text.replace(candidate, "[redacted]")
                    break
        return text


def find_credential_names(variables: Mapping[str, str]) -> frozenset[str]:
    """Return the names of the `variables` that grant access to a model provider or to GitHub."""
    cloud_prefixes = tuple(prefix for flag, prefix in _CLOUD_PREFIXES_BY_FLAG.items() if variables.get(flag))

    def is_credential(name: str, value: str) -> bool:
        is_provider = _PROVIDER_NAME_PATTERN.search(name) or name.startswith(cloud_prefixes)
        return bool(
            _PROVIDER_TOKEN_PATTERN.search(value) or (is_provider and _SECRET_NAME_PATTERN.search(name))
        )

    return frozenset(name for name, value in variables.items() if is_credential(name, value))


def _extract_secrets(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        if GIT_CONFIG_ENTRY_PATTERN.fullmatch(name):
            yield from _HEADER_TOKEN_PATTERN.findall(value)
        elif _SECRET_NAME_PATTERN.search(name) and not _is_path(value):
            yield from map(str.strip, (value, *value.splitlines(), *_HEADER_TOKEN_PATTERN.findall(value)))
        yield from (match[0] for match in _PROVIDER_TOKEN_PATTERN.finditer(value))
        for password in _URL_PASSWORD_PATTERN.findall(value):
            yield from (password, unquote(password))


def _compute_digest(salt: str, text: str) -> str:
    return hashlib.blake2s((salt + text).encode(errors="surrogatepass")).hexdigest()


def _is_path(value: str) -> bool:
    # A base64 secret can also start with a slash, but not with an existing directory.
    top_level = re.match(r"/[^/]+/", value)
    return value.startswith(("~/", "./", "../", "unix:")) or bool(top_level and os.path.isdir(top_level[0]))
