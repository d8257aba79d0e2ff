"""The base of every estimator."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._persist import PathLike, lasting_state, save_model
from .checks import bad_setting
from .native import thread_count


class Model(BaseEstimator):
    """Saving, and a fit that is all or nothing.

    A `functools.cached_property` is the place for what can be derived from the fitted arrays,
    objects of the core included: it is dropped on a refit, and is neither saved nor pickled.
    """

    n_jobs: int | None

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `notatrandom.load` reads.

        A `callback` is not saved.
        """
        check_is_fitted(self)
        save_model(self._for_file(), path)

    def _for_file(self) -> Self:
        """A shallow copy, less what its settings hold that does not belong in a file."""
        model = copy.copy(self)
        if "callback" in vars(model):
            model.set_params(callback=None)
        model.__dict__.pop("_metadata_request", None)  # left by scikit-learn's set_fit_request
        return model

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Wrap the body of `fit`: after an error or Ctrl-C the model is as it was before.

        The body must bind new arrays to attributes, and not write into those of an earlier fit.
        """
        callback = getattr(self, "callback", None)
        if callback is not None and not callable(callback):
            raise bad_setting("callback", "a function or None", callback)
        before = lasting_state(self)
        self.__dict__ = dict(before)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise
        self.__dict__ = lasting_state(self)

    def __dir__(self) -> list[str]:
        # scikit-learn's tries every name, which would compute each private cached property.
        return [x for x in object.__dir__(self) if x.startswith("_") or hasattr(self, x)]

    def __getstate__(self) -> dict[str, Any]:
        return lasting_state(self)
