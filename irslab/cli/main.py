"""The entry point. Each command imports what it needs, so help and errors come at once."""

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tyro

from irslab.cli import commands
from irslab.cli.console import attach_console_handler, print_line, replace_control_characters
from irslab.errors import IrslabError, Notice, reject_secrets

COMMANDS = ("train", "tune", "evaluate", "check", "report", "reproduce", "export", "head")


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        for index, argument in enumerate(arguments, 1):  # the parser's errors quote arguments
            reject_secrets(argument, f"argument {index}")
        with attach_console_handler(), _print_notices():
            tyro.extras.subcommand_cli_from_dict(
                {name: getattr(commands, name) for name in COMMANDS},
                prog="irslab",
                description="Reinforcement learning for intelligent reflecting surfaces.",
                args=arguments,
                config=(tyro.conf.DisallowNone, tyro.conf.PositionalMetavarFromFieldName),
            )
    except (IrslabError, OSError) as error:
        sys.exit(f"irslab: {' '.join(replace_control_characters(str(error)).split())}")
    except KeyboardInterrupt:
        print("irslab: interrupted; run the same command again to go on", file=sys.stderr)
        sys.exit(130)


@contextmanager
def _print_notices() -> Iterator[None]:
    """Print each `Notice` as a plain line, within the block. Other warnings are unchanged."""
    with warnings.catch_warnings():
        show_default = warnings.showwarning

        def print_warning(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
            if category is Notice:
                print_line(str(message))
            else:
                show_default(message, category, *args, **kwargs)

        warnings.showwarning = print_warning
        warnings.simplefilter("default", Notice)
        yield
