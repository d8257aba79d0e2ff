"""The imputed tables of one call, with what a paper should say of them."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

_METHODS = {
    "donors": "from donors matched by a regression and a tree, with Bayesian-bootstrap weights",
    "multilevel donors": "from donors matched by a regression with random intercepts and a tree",
    "compatible donors": "from donors, compatibly with the analysis model (Bartlett et al., 2015)",
    "donors by visit": "from donors at the same visit, given the neighbouring visits",
    "visits": "from a multivariate normal model of all visits, with a mean and slopes for each "
    "visit and an unstructured covariance",
    "model": "from a mixture of factor analysers",
    "censored regression": "from a censored normal regression",
    "selection model": "from Heckman's selection model",
    "tilted donors": "from donors that were reweighted for the effect of the value on its being "
    "missing, with that effect drawn from its posterior for each table",
    "detection curve": "from a factor model in which the probability of detecting a value follows "
    "a probit curve",
    "identity": "by an exact linear identity",
    "derived": "passively, by formula",
    "constant": "with the one known value",
}
_MOST_NAMED = 12


@dataclass(frozen=True)
class Account:
    """The facts of a call. `assumptions` are sentences, and each table has a trace."""

    methods: pd.Series
    n_rows: int
    n_missing: np.ndarray
    assumptions: list[str]
    traces: list[np.ndarray]


class Imputations(list[Any]):
    """The list of completed tables that `Imputer.sample_imputations` returns.

    Attributes
    ----------
    incomplete : frame or array
        The table that was imputed, with any rows that were added for absent visits.
    methods : Series
        What drew each column in this call, in the words of `Imputer.draws_`.
    trace : DataFrame
        The `mean` and `std` of the imputed cells, for each `table`, `cycle` and `column`, before
        any shift. A category counts by the positions of its levels.
    rhat : Series
        For each column, Gelman and Rubin's statistic of the means in the later half of the cycles.
        It needs two tables and four cycles, and is near 1 if the chains have mixed.

    See Also
    --------
    notatrandom.plots.traces : Draws `trace`.

    Examples
    --------
    >>> import pandas as pd
    >>> import notatrandom as nar
    >>> table = pd.DataFrame({"a": [1, 2, 3, None] * 10, "b": [None, 4, 5, 7] * 10})
    >>> draws = nar.Imputer(random_state=0).fit(table).sample_imputations(table, 3)
    >>> len(draws), list(draws.trace.columns)
    (3, ['table', 'cycle', 'column', 'mean', 'std'])
    """

    incomplete: Any
    _account: Account

    @property
    def methods(self) -> pd.Series:
        return self._account.methods

    @cached_property
    def trace(self) -> pd.DataFrame:
        moments = np.array(self._account.traces)
        tables, cycles, places = np.nonzero(~np.isnan(moments[:, :, 0]))
        means, deviations = moments[tables, cycles, :, places].T
        columns = {"table": tables + 1, "cycle": cycles + 1, "column": self.methods.index[places]}
        return pd.DataFrame(columns | {"mean": means, "std": deviations})

    @property
    def rhat(self) -> pd.Series:
        means = np.array(self._account.traces)[:, :, 0]
        is_traced, later = ~np.isnan(means).all(axis=(0, 1)), means[:, means.shape[1] // 2 :]
        result = pd.Series(np.nan, self.methods.index, name="rhat")
        if min(later.shape[:2]) > 1:
            within = later.var(axis=1, ddof=1).mean(axis=0)
            between = later.mean(axis=1).var(axis=0, ddof=1)
            with np.errstate(divide="ignore", invalid="ignore"):
                result[:] = np.sqrt(1 - 1 / later.shape[1] + between / within)
        return result[is_traced]

    def describe(self) -> str:
        """A paragraph for a methods section: what was missing, what drew it, and what it assumed.

        Returns
        -------
        str
        """
        account = self._account
        n_cycles, shares = len(account.traces[0]), account.n_missing / account.n_rows
        chained = f"by chained equations with {n_cycles} cycle{'s' * (n_cycles > 1)}"
        how = chained if n_cycles else "from a joint model"
        n_tables = len(account.traces)
        sentences = [
            f"Missing values in {account.n_rows:,} rows were multiply imputed {how}, giving "
            f"{n_tables} completed data set{'s' * (n_tables > 1)} "
            f"(notatrandom {version('notatrandom')})."
        ]
        is_drawn = (shares > 0) & ~self.methods.isin(["carried", "nothing"]).to_numpy()
        for name in self.methods[is_drawn].unique():
            own = is_drawn & (self.methods == name).to_numpy()
            names = [
                f"{label} ({share:.1%} missing)"
                for label, share in zip(self.methods.index[own], shares[own], strict=True)
            ]
            sentences.append(f"We imputed {in_words(names)} {_METHODS.get(name, f'by {name}')}.")
        used = self.methods.index[~self.methods.isin(["carried", "nothing", "constant"])]
        sentences.append(f"The imputation models drew on {in_words(list(map(str, used)))}.")
        return " ".join([*sentences, *account.assumptions])


def in_words(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} other variables"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "no variable"
