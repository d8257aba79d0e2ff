"""The list of commands, and the parsing of a command line."""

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

from .. import __version__
from ._console import say
from ._wording import Wording

# In the order of the help. Each is a module here, named with a leading underscore.
COMMANDS = (
    "fit",
    "predict",
    "recommend",
    "averages",
    "compare",
    "experiment",
    "impute",
    "diagnose",
    "map",
)


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A flag that is left out is absent, so that the library's default holds.
        super().__init__(allow_abbrev=False, argument_default=SUPPRESS, **settings)

    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see '{self.prog} --help')")
        self.exit(2)


def parse(words: Sequence[str]) -> Namespace:
    """The arguments, with the command's `run` and the `wording` of its messages."""
    parser = _Parser(prog="notatrandom", description="Learn from incomplete data.")
    parser.add_argument("--version", action="version", version=f"notatrandom {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f"._{name}", __package__)
        summary = module.declare.__doc__
        command = commands.add_parser(name, help=summary, description=summary)
        module.declare(command)
        command.add_argument(
            "--verbose",
            action=BooleanOptionalAction,
            default=sys.stderr is not None and sys.stderr.isatty(),
            help="show progress (by default, on a terminal)",
        )
        command.set_defaults(run=module.run, wording=Wording(command._actions))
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
