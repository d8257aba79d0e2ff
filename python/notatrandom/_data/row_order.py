"""An order for a table's rows that their contents alone decide."""

import numpy as np


def content_order(values: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """Positions that arrange the rows alike however they came, so that a seed fixes a fit.

    The rows are sorted, which a change of units does not disturb, and then shuffled in a fixed way
    so that any run of them is a fair sample.
    """
    order = np.arange(len(values))
    tied, groups = order.copy(), np.zeros(len(values), np.int64)
    for column in [*values.T, *([] if labels is None else [labels])]:
        if not len(tied):
            break
        # Each column only has to part the rows that all earlier ones left equal.
        rows = order[tied]
        keys = groups * len(rows) + np.unique(column[rows], return_inverse=True)[1]
        within = np.argsort(keys)
        order[tied] = rows[within]
        groups = np.cumsum(np.diff(keys[within], prepend=-1) != 0)
        still = np.bincount(groups)[groups] > 1
        tied, groups = tied[still], groups[still]
    return order[np.random.default_rng(0).permutation(len(order))]
