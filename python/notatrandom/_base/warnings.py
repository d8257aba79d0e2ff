"""The public categories of warning, and a way to raise them at the user's own line."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from sklearn import exceptions

from .errors import Explained, Sentence


class NotAtRandomWarning(Explained, UserWarning):
    """The base of every warning from this package."""


class DataWarning(NotAtRandomWarning):
    """Part of the input was skipped, or holds less than it seems to."""


class UnknownIdWarning(NotAtRandomWarning):
    """A user or item was not in the training data, so its prediction is a fall-back."""


class SelectionWarning(NotAtRandomWarning):
    """Selection was ignored, or the data cannot support the selection model that was fitted."""


class ConvergenceWarning(NotAtRandomWarning, exceptions.ConvergenceWarning):
    """A fit stopped before it settled, or a sampler's chains disagree."""


_held: ContextVar[list[NotAtRandomWarning] | None] = ContextVar("held", default=None)


@contextmanager
def holding_warnings() -> Iterator[list[NotAtRandomWarning]]:
    """Put our warnings in a list instead. Unlike `catch_warnings`, it touches no other thread."""
    held: list[NotAtRandomWarning] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def warn(cause: Sentence, category: type[NotAtRandomWarning], *cures: Sentence) -> None:
    """Warn at the first caller outside this package."""
    warning = category(cause, *cures)
    if (held := _held.get()) is not None:
        held.append(warning)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "notatrandom":
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
