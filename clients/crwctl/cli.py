"""The `crwctl` command: loads the subcommand, and converts errors to a message and an exit status."""

import contextlib
import gc
import importlib
import io
import sys
from collections.abc import Iterable
from typing import NoReturn, override
lazy from difflib import get_close_matches

import click

from crwctl.client import Refusal, Unreachable
from crwctl.commands import json_option
from crwctl.terminal import exit_codes
from crwctl.terminal.output import Output, get_terminal_width
from crwd import __version__

MAX_HELP_COLUMNS = 80
# Below this width, the option column of the help is narrowed.
NARROW_HELP_COLUMNS = 60

# Help heading -> module -> command names. Only the module of the invoked command is imported.
COMMANDS: dict[str, dict[str, tuple[str, ...]]] = {
    "Get started": {"demo.command": ("demo",), "commands.doctor": ("doctor",)},
    "Plan": {"commands.plan": ("init", "plan", "check")},
    "Start work": {"commands.start": ("run", "land", "retry", "sync")},
    "Observe": {"commands.observe": ("ps", "show", "wait", "log", "why")},
    "Control": {"commands.control": ("pause", "resume", "cancel", "answer", "recover")},
    "Deliver": {"commands.pr": ("pr",)},
    "Other interfaces": {"web.command": ("web",), "mcp.command": ("mcp",)},
    "Maintenance": {
        "commands.role": ("role",),
        "commands.daemon": ("daemon",),
        "commands.gc": ("gc",),
        "commands.completion": ("completion",),
    },
}
_MODULE_BY_COMMAND = {
    name: f"crwctl.{module}"
    for modules in COMMANDS.values()
    for module, names in modules.items()
    for name in names
}


def _load_command(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(_MODULE_BY_COMMAND[name]), name)
    return command


class HelpFormatter(click.HelpFormatter):
    """Fits narrow terminals. click's default uses at least 50 columns, as few as 10 of them for help text."""

    def __init__(self, width: int | None = None, max_width: int | None = None) -> None:
        super().__init__(
            width=width or min(get_terminal_width(sys.stdout), max_width or MAX_HELP_COLUMNS) - 2
        )

    @override
    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2) -> None:
        super().write_dl(rows, col_max if self.width >= NARROW_HELP_COLUMNS else 10, col_spacing)


class LazyCommandGroup(click.Group):
    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_BY_COMMAND)

    @override
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _MODULE_BY_COMMAND:
            return _load_command(cmd_name)
        if ctx.resilient_parsing:  # Shell completion is in progress.
            return None
        matches = get_close_matches(cmd_name, _MODULE_BY_COMMAND, 1)
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        ctx.fail(f"No such command {cmd_name!r}.{hint}")

    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_BY_COMMAND))
        for heading, modules in COMMANDS.items():
            names = [name for names in modules.values() for name in names]
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), _load_command(name).get_short_help_str(80)) for name in names]
                )


@click.group(
    cls=LazyCommandGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@json_option
@click.option("--version", is_flag=True, help="Print the version.")
@click.pass_context
def crwctl(ctx: click.Context, version: bool) -> None:
    """Deliver a milestone of issues with coding agents: designed, reviewed, verified and landed.

    RUN is a run's id, a unique prefix of it, or a plan's id for its newest run.

    \b
    Examples:
      crwctl demo
      crwctl run plan.yaml
    """
    if version:
        output: Output = ctx.obj
        output.print_result({"version": __version__}, lambda _: [f"crwctl {__version__}"])
        ctx.exit()
    if not ctx.invoked_subcommand:
        raise click.exceptions.NoArgsIsHelpError(ctx)


def main() -> NoReturn:
    # Garbage-collecting the imported modules at exit would take a tenth of a fast command's run time.
    gc.freeze()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An unencodable character keeps its width on a terminal ("?"), and its value in a pipe (an escape).
        sys.stdout.reconfigure(errors="replace" if sys.stdout.isatty() else "backslashreplace")
    click.Context.formatter_class = HelpFormatter
    output = Output()
    try:
        sys.exit(crwctl.main(prog_name="crwctl", obj=output, standalone_mode=False))
    except click.ClickException as error:
        # click's message includes the arguments unsanitized, so print it through `output`.
        error.show(message := io.StringIO())
        output.print_diagnostic(message.getvalue().rstrip())
        # Parsing may have failed before it reached --json.
        Output(as_json="--json" in sys.argv).print_error_json("bad_usage", error.format_message())
        sys.exit(exit_codes.BAD_INPUT)
    except click.Abort, KeyboardInterrupt:
        _exit_with_error(output, "interrupted", "`crwctl ps` shows what is running.", exit_codes.INTERRUPTED)
    except Refusal as refusal:
        _exit_with_error(output, refusal.reason, str(refusal), exit_codes.from_refusal_reason(refusal.reason))
    except Unreachable as error:
        _exit_with_error(output, error.reason, str(error), exit_codes.NO_DAEMON)
    except Exception as error:
        _exit_with_error(output, "internal_error", f"{type(error).__name__}: {error}", exit_codes.FAILED)


def _exit_with_error(output: Output, reason: str, message: str, exit_code: int) -> NoReturn:
    with contextlib.suppress(OSError):
        output.print_error(reason, message)
    sys.exit(exit_code)
