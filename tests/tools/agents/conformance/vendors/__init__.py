"""The real agent programs under test. Each module in this package defines one `VENDOR`."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

type Feature = Literal["tokens", "live_tokens", "quota_reset_time", "dropped_stream"]


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """How to run a program against a `ModelServer`, and factories for the steps that script it."""

    name: str
    # The role's table in the configuration.
    role: dict
    # (scratch directory, model URL, path=...) -> the complete environment
    create_env: Callable

    # (path in the checkout, text)
    make_write_step: Callable
    # (command)
    make_shell_step: Callable
    # (JSON value)
    make_output_step: Callable
    # () approves the change; (file, text) rejects it with one finding.
    make_review_step: Callable
    # (reset time in Unix seconds)
    make_quota_step: Callable
    unauthenticated_step: dict
    overflow_step: dict

    # What the program does not report, and why. Tests assert that the value is absent, or are skipped.
    unsupported: Mapping[Feature, str] = field(default_factory=dict)


def list_vendors():
    modules = pkgutil.iter_modules(__path__, prefix=f"{__name__}.")
    return [importlib.import_module(module.name).VENDOR for module in modules]
