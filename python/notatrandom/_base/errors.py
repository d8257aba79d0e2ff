"""Errors that carry their cause and their cures as data.

A sentence that names a setting is a tuple of text and `Setting`s, so that the command can show a
flag in the setting's place, and leave out a cure that only Python can follow:

    raise InputError("The ratings fit no even scale.", ("Pass ", Setting("scale", ...), "."))
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self


class _Absent(Enum):
    VALUE = 0


@dataclass(frozen=True)
class Setting:
    """An argument, as a message names it: `bins`, with `...` `bins=`, and with a value `bins=5`."""

    name: str
    value: Any = _Absent.VALUE

    @property
    def has_value(self) -> bool:
        return self.value is not _Absent.VALUE and self.value is not ...

    def __str__(self) -> str:
        if self.has_value:
            return f"{self.name}={self.value!r}"
        return f"{self.name}=" if self.value is ... else self.name


Sentence = str | tuple[str | Setting, ...]


# How messages spell a setting. The command sets it, for those that end up as text in a result.
SPELLING: ContextVar[Callable[[Setting], str | None]] = ContextVar("spelling", default=str)


def _parts(sentence: Sentence) -> tuple[str | Setting, ...]:
    return sentence if isinstance(sentence, tuple) else (sentence,)


class Explained(Exception):
    """An error or a warning whose message is its `cause`, followed by its `cures`."""

    def __init__(self, cause: Sentence = "", *cures: Sentence) -> None:
        self.cause, self.cures = _parts(cause), [_parts(cure) for cure in cures if cure]
        super().__init__(self.worded(SPELLING.get()))

    def worded(self, spell: Callable[[Setting], str | None]) -> str:
        """The message, with each setting as `spell` gives it. None drops a cure that names it."""

        def text(part: str | Setting) -> str | None:
            return spell(part) if isinstance(part, Setting) else str(part)

        sentences = ["".join(text(part) or str(part) for part in self.cause)]
        for cure in self.cures:
            if None not in (texts := [text(part) for part in cure]):
                sentences.append("".join(map(str, texts)))
        return " ".join(sentences)

    def prefixed(self, place: str) -> Self:
        """The same fault, with text such as a file's name before its cause."""
        return type(self)((place, *self.cause), *self.cures)


class InputError(Explained, ValueError):
    """A setting or the data has a value that cannot be used."""


class InputTypeError(Explained, TypeError):
    """A setting or the data has a type that cannot be used."""


class TooLargeError(Explained, MemoryError):
    """A task would need more memory than the process may use."""


def advice(verb: str, *names: str) -> Sentence:
    """A cure such as "Lower n_components or n_factors."."""
    parts = [part for name in names for part in (" or ", Setting(name))]
    return (f"{verb} ", *parts[1:], ".")
