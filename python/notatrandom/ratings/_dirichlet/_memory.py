"""The memory that the chains of a Dirichlet process mixture take."""

from ..._base.cells import Cells
from ..._base.checks import check_memory
from ..._machine import memory_limit

_BYTES_PER_SLOT = 24  # of one cluster in one chain, while its table is being widened
_BYTES_PER_CLUSTER = 400  # beside its slots


def check_fit_memory(cells: Cells, n_chains: int, n_clusters: int, n_leans: int) -> None:
    n_columns = n_clusters + n_leans + 8
    check_memory(
        _cluster_bytes(cells, n_chains) * n_columns
        + n_chains * (_BYTES_PER_CLUSTER * n_columns + 32 * cells.n_users)
        + 8 * len(cells.codes),
        f"{n_chains:,} chains of {n_clusters:,} clusters and {n_leans:,} leans on "
        f"{cells.n_items:,} items",
        ("Lower `n_initial_clusters` or `n_leans` or `n_chains`."),
    )


def most_clusters(cells: Cells, n_chains: int) -> int:
    """How many each chain may open."""
    return int(min(memory_limit() / _cluster_bytes(cells, n_chains), 2**31))


def _cluster_bytes(cells: Cells, n_chains: int) -> int:
    """Of one cluster in every chain."""
    return _BYTES_PER_SLOT * n_chains * cells.n_items * (cells.n_levels + 1)
