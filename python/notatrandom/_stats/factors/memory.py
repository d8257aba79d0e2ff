"""Refusing a mixture of factor analysers that cannot fit in memory."""

import math

from ..._base.checks import check_memory


def check_fit_memory(n_components: int, n_columns: int, n_factors: int) -> None:
    """A pass of EM holds about five copies of the statistics."""
    check_memory(
        5 * 8 * n_components * (n_columns + 32) * math.comb(n_factors + 3, 2),
        f"A model with {n_components:,} component(s) of {n_factors:,} factors",
        ("Lower `n_components` or `n_factors`."),
    )


def require_room_to_start(n_rows: int, n_components: int) -> None:
    """k-means holds about four tables of distances."""
    task = f"Starting {n_components:,} components"
    check_memory(32 * n_rows * n_components, task, ("Lower `n_components`."))


def require_room_to_predict(n_components: int, n_columns: int, n_factors: int) -> None:
    """The core makes a Q x Q triangle for each column and each row of a tile."""
    size = 4 * n_components * (n_columns + 32) * n_factors**2
    check_memory(size, f"A model of {n_factors:,} factors", "Fit a smaller one.")
