"""The library's messages, in the words of the command line.

A message marks the arguments that it names. Each flag is stored under the name of the
argument that it sets, so one rule spells them all, and the library need not know of any flag.
"""

import argparse
import ast
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._base.errors import SPELLING, Explained


class Wording:
    """Words messages for a command with these flags."""

    def __init__(self, flags: Iterable[argparse.Action]) -> None:
        self._flags: dict[str, argparse.Action] = {}
        for flag in flags:
            if flag.option_strings:
                self._flags.setdefault(flag.dest, flag)

    def reword(self, message: BaseException | str) -> str:
        """Name flags in place of arguments, and leave out a hint that only Python can follow."""
        return message.worded(self._as_flag) if isinstance(message, Explained) else str(message)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Also word the messages that a result keeps as text, as `compare` does its warnings."""
        token = SPELLING.set(self._as_flag)
        try:
            yield
        finally:
            SPELLING.reset(token)

    def _as_flag(self, argument: str) -> str | None:
        setting, _, written = argument.partition("=")
        if (flag := self._flags.get(setting)) is None:
            return None
        name = next(option for option in flag.option_strings if option.startswith("--"))
        if written in ("", "True"):
            return name
        if written == "False":
            return f"--no-{name[2:]}"
        try:
            value = ast.literal_eval(written)
        except (ValueError, SyntaxError):  # such as a date, which has no literal
            value = written
        return " ".join(f"{name} {_for_shell(text)}" for text in _as_typed(value, flag))


def _as_typed(value: Any, flag: argparse.Action) -> list[str]:
    """What follows the flag, each time that it is given."""
    if isinstance(value, Mapping):
        return [f"{key}={text}" for key in value for text in _as_typed(value[key], flag) or [""]]
    if isinstance(value, tuple):
        return [",".join(map(str, value))]
    texts = list(map(str, value if isinstance(value, list) else [value]))
    # A flag with no type takes its text whole, and is repeated for a list.
    return texts if flag.type is None else [",".join(texts)]


def _for_shell(text: str) -> str:
    """A lone mark is quoted too, or it would pass for the sentence's own."""
    return f"'{text}'" if text in (".", ",") else shlex.quote(text)
