"""The command that prints a shell's completion script."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from crwctl.commands import json_option
from crwctl.terminal.output import Output

_COMPLETION_CLASSES = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}
_SCRIPT_PATCHES = {
    # click's fish script truncates a description at its first comma.
    'string split ","': 'string split --max 1 ","',
    # click's zsh script replaces all of `--node=a` with the completed value.
    "    response=(": "    compset -P '--*='\n    response=(",
    " -U": "",
}


@click.command()
@click.argument("shell", type=click.Choice(list(_COMPLETION_CLASSES)))
@json_option
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that enables Tab completion in a shell.

    Runs, nodes, asks and roles are completed while a daemon is running. In zsh, `compinit` must come first.

    \b
    Examples:
      eval "$(crwctl completion bash)"    # in ~/.bashrc
      eval "$(crwctl completion zsh)"     # in ~/.zshrc
      crwctl completion fish | source     # in ~/.config/fish/config.fish
    """
    output: Output = ctx.obj
    script = _COMPLETION_CLASSES[shell](ctx.find_root().command, {}, "crwctl", "_CRWCTL_COMPLETE").source()
    for original, replacement in _SCRIPT_PATCHES.items():
        script = script.replace(original, replacement)
    output.print_result({"shell": shell, "script": script}, lambda _: script.splitlines())
