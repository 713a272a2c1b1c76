"""`watchdogctl completion`, and the completion of rule ids."""

import contextlib
import re
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.problems import BadInputError

_RULE_ID = re.compile(r"""^[^#\n]*?(?<![\w.-])["']?id["']?:\s*["']?([\w-]+)""", re.MULTILINE)


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script for Tab completion.

    \b
    Example: eval "$(watchdogctl completion bash)"     in ~/.bashrc
             eval "$(watchdogctl completion zsh)"      in ~/.zshrc
             watchdogctl completion fish | source      in config.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(ctx.find_root().command, {}, "watchdogctl", "_WATCHDOGCTL_COMPLETE").source())


def complete_rule_ids(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    """Searches the rule files' text: that is quicker than loading them, and a mistake in one file hides no id."""
    from llama_watchdog.engine.rules.loader import is_test_file, yaml_files
    from llama_watchdog.userfiles.encoding import read_text

    ids = set()
    for place in [shipped_folder("rules"), *_rule_paths(ctx)]:
        with contextlib.suppress(BadInputError, OSError):
            for path in yaml_files([place]):
                ids.update([] if is_test_file(path) else _RULE_ID.findall(read_text(path)))
    return sorted(rule for rule in ids if rule.startswith(incomplete))


def _rule_paths(ctx: click.Context) -> list[Path]:
    from llama_watchdog.config.load import load_config

    # No command has run, so ctx.obj is not set, and the shell has not expanded a ~.
    file = ctx.find_root().params.get("file")
    try:
        return load_config(file and file.expanduser()).settings.rule_paths
    except (BadInputError, RuntimeError):
        return []
