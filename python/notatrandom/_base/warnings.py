"""The public categories of warning, and a way to raise them at the user's own line."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from sklearn import exceptions

from .errors import Explained


class NotAtRandomWarning(Explained, UserWarning):
    """The base of every warning from this package.

    Examples
    --------
    >>> import warnings
    >>> import notatrandom as nar
    >>> with warnings.catch_warnings(action="ignore", category=nar.NotAtRandomWarning):
    ...     model = nar.FactorMixture(max_iter=1).fit([[1.0, None], [2.0, None]])
    """


class DataWarning(NotAtRandomWarning):
    """Part of the input was skipped, or holds less than it seems to.

    Examples
    --------
    >>> import warnings
    >>> import notatrandom as nar
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = nar.FactorMixture(n_factors=0).fit([[1.0, None], [2.0, None]])
    >>> print(caught[0].message)
    Nothing is known in the columns [1], so they are not used.
    """


class UnknownIdWarning(NotAtRandomWarning):
    """A user or item was not in the training data, so its prediction is a fall-back.

    Examples
    --------
    >>> import warnings
    >>> import notatrandom as nar
    >>> rows = {"user": [1, 1, 2], "item": [1, 2, 1], "rating": [1, 2, 3]}
    >>> model = nar.MultinomialMixture(1, selection="ignore").fit(rows)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     guess = model.predict(99, 1)
    >>> caught[0].category.__name__
    'UnknownIdWarning'
    """


class SelectionWarning(NotAtRandomWarning):
    """Selection was ignored, or the data cannot support the selection model that was fitted.

    Examples
    --------
    >>> import warnings
    >>> import notatrandom as nar
    >>> rows = {"user": [1, 1, 2], "item": [1, 2, 1], "rating": [1, 2, 3]}
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = nar.MultinomialMixture(1).fit(rows)
    >>> caught[0].category.__name__
    'SelectionWarning'
    """


class ConvergenceWarning(NotAtRandomWarning, exceptions.ConvergenceWarning):
    """A fit stopped before it settled, or a sampler's chains disagree.

    Examples
    --------
    >>> import warnings
    >>> import notatrandom as nar
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = nar.FactorMixture(max_iter=2).fit([[1.0, 2.0], [2.0, None], [4.0, 3.0]])
    >>> print(caught[0].message)
    FactorMixture did not converge in 2 iterations. Raise max_iter or tol.
    """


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


def warn(cause: str, category: type[NotAtRandomWarning], *hints: str) -> None:
    """Warn at the first caller outside this package."""
    warning = category(cause, *hints)
    if (held := _held.get()) is not None:
        held.append(warning)
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "notatrandom":
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
