"""Shorthand for the tests of multiple imputation."""

import numpy as np
import pandas as pd

import notatrandom as nar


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
