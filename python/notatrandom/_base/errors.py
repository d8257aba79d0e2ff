"""Errors with a cause, and hints at the remedy.

A message is a plain string that marks each argument with backticks, as `bins`, `bins=` or `bins=5`.
Python shows it without them. The command shows a flag instead, and leaves out a hint that only
Python can follow:

    raise InputError("The ratings fit no even scale.", "Pass `scale=`.")
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Self

# A value is written by repr, so a backtick may stand within its quotes.
_ARGUMENT = re.compile(r"""`(\w+(?:=(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^`'"])*)?)`""")

Spelling = Callable[[str], str | None]

# The command sets this, for messages that end up as text in a result.
SPELLING: ContextVar[Spelling] = ContextVar("spelling", default=str)


class Explained(Exception):
    """An error or a warning whose message is its `cause`, followed by its `hints`."""

    def __init__(self, cause: str = "", *hints: str) -> None:
        self.cause, self.hints = cause, [hint for hint in hints if hint]
        super().__init__(self.worded(SPELLING.get()))

    def worded(self, spell: Spelling) -> str:
        """The message, with each argument as `spell` gives it. None drops a hint that names it."""
        usable = (hint for hint in self.hints if all(map(spell, _ARGUMENT.findall(hint))))
        return " ".join(
            _ARGUMENT.sub(lambda match: spell(match[1]) or match[1], sentence)
            for sentence in (self.cause, *usable)
        )

    def prefixed(self, place: str) -> Self:
        """The same fault, with text such as a file's name before its cause."""
        return type(self)(place + self.cause, *self.hints)


class InputError(Explained, ValueError):
    """A setting or the data has a value that cannot be used."""


class InputTypeError(Explained, TypeError):
    """A setting or the data has a type that cannot be used."""


class TooLargeError(Explained, MemoryError):
    """A task would need more memory than the process may use."""
