"""The `notatrandom` command.

Each module of this package is a subcommand. Its docstring is the help, `add_arguments(parser)`
declares its arguments and `run(arguments)` does its work.
"""

import argparse
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from .. import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"notatrandom: error: {message} (see '{self.prog} --help')\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="notatrandom", description="Learn from incomplete data.")
    parser.add_argument("--version", action="version", version=f"notatrandom {__version__}")
    subcommands = parser.add_subparsers(dest="command", required=True)
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            command = import_module(f"{__name__}.{found.name}")
            subparser = subcommands.add_parser(
                found.name, help=command.__doc__, description=command.__doc__
            )
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    return parser


def _say(kind: str, message: object) -> None:
    print(f"notatrandom: {kind}:", *str(message).splitlines(), file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. A user's mistake gets one line and exit status 2."""
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 2
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        _say("error", error)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
