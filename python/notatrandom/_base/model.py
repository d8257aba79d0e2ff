"""The base of every estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .atomic import PathLike
from .codec import lasting_state
from .model_file import save_model
from .native import thread_count


class Model(BaseEstimator):
    """Saving, and a fit that is all or nothing.

    A `functools.cached_property` is the place for what can be derived from the fitted arrays,
    objects of the core included: it is dropped on a refit, and is neither saved nor pickled.
    """

    n_jobs: int | None

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `notatrandom.load` reads."""
        check_is_fitted(self)
        save_model(self, path)

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Wrap the body of `fit`: after an error or Ctrl-C the model is as it was before.

        The body must bind new arrays to attributes, and not write into those of an earlier fit.
        """
        before = lasting_state(self)
        self.__dict__ = dict(before)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
        self.__dict__ = lasting_state(self)

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)
