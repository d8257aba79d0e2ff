"""The parsing of a command line."""

import re
import sys
from argparse import (
    SUPPRESS,
    ArgumentParser,
    BooleanOptionalAction,
    Namespace,
)
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from ._commands import COMMANDS
from ._console import say
from ._wording import Wording


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A flag that is left out is absent, so that the library's default holds.
        super().__init__(allow_abbrev=False, argument_default=SUPPRESS, **settings)

    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see '{self.prog} --help')")
        self.exit(2)


def parse(words: Sequence[str]) -> Namespace:
    """The arguments, with the name of the function to `run` and the `wording` of its messages."""
    parser = _Parser(prog="notatrandom", description="Learn from incomplete data.")
    version = import_module("..", __package__).__version__ if "--version" in words else ""
    parser.add_argument("--version", action="version", version=f"notatrandom {version}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (declare, run) in COMMANDS.items():
        command = commands.add_parser(name, help=declare.__doc__, description=declare.__doc__)
        declare(command)
        command.add_argument(
            "--verbose",
            action=BooleanOptionalAction,
            default=sys.stderr is not None and sys.stderr.isatty(),
            help="show progress (by default, on a terminal)",
        )
        command.set_defaults(run=run, wording=Wording(command._actions))
    arguments, unknown = parser.parse_known_args(_with_negatives_attached(words))
    if unknown:
        commands.choices[arguments.command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _with_negatives_attached(words: Sequence[str]) -> list[str]:
    """argparse would take the value in `--scale -1,0,1` for a flag."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-(\.?\d|inf)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined
