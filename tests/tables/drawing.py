"""Shorthand for the tests of multiple imputation."""

import numpy as np
import pandas as pd
import pytest

import notatrandom as nar
from notatrandom.tables.impute import search


@pytest.fixture(scope="module", autouse=True)
def without_mixtures():
    """For modules that test draws, which hardly depend on the search for single fills."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_COMPONENTS", ())
        patch.setattr(search, "_HELD_OUT_ROWS", 100)
        yield


def fitted(table, **settings):
    return nar.Imputer(random_state=0, **settings).fit(table)


def drawn(table, column, n=3, **settings):
    """The rows in which `column` is missing, from n imputations."""
    tables = fitted(table, **settings).sample_imputations(table, n)
    return pd.concat([filled[table[column].isna()] for filled in tables])


def completions(table, n=2, **settings):
    """The single fill, and then n draws."""
    imputer = fitted(table, **settings)
    return [imputer.transform(table), *imputer.sample_imputations(table, n)]


def hidden(table, share=0.2, columns=None):
    gaps = np.random.default_rng(1).random(table.shape) < share
    gaps &= table.columns.isin(table.columns if columns is None else columns)
    gaps[gaps.all(axis=1)] = False
    return table.mask(gaps)


def long_trial(n_subjects, seed=0):
    """Four visits. The drug gives -1 a visit, and those who do badly on it leave."""
    rng, visit, arm = np.random.default_rng(seed), np.arange(5), np.arange(n_subjects) % 2
    covariance = 16 * 0.8 ** abs(visit[:, None] - visit)
    whole = -visit * arm[:, None] + rng.multivariate_normal(np.zeros(5), covariance, n_subjects)
    leaves = rng.logistic(size=(n_subjects, 3)) < -2 + 0.4 * whole[:, 1:4] * arm[:, None]
    whole[:, 2:][np.logical_or.accumulate(leaves, axis=1)] = np.nan
    arms = np.array(["placebo", "drug"])[arm]
    subjects = pd.DataFrame({"id": np.arange(n_subjects), "arm": arms, "base": whole[:, 0]})
    table = subjects.loc[subjects.index.repeat(4)].reset_index(drop=True)
    return table.assign(week=np.tile([2, 4, 8, 12], n_subjects), y=whole[:, 1:].ravel())
