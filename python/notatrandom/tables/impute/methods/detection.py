"""Columns on one scale whose low values go undetected. They are drawn jointly, once a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._base.checks import bad_setting
from ...._base.errors import InputError
from ...._data import NUMBER, column_mask, listed
from ...._stats.detection import DetectionModel
from ...._stats.detection_evidence import detected_scale
from ...constraints import Rules
from ..chain import Chain

_MOST_PREDICTORS = 100


@dataclass(frozen=True, eq=False)
class Undetected:
    """The model reads only known cells, so later cycles have nothing to add."""

    model: DetectionModel
    name = "detection curve"
    cycles = 1

    @property
    def columns(self) -> list[int]:
        return self.model.scale.columns.tolist()

    def draw(self, chain: Chain, rng: np.random.Generator) -> None:
        if chain.cycle:
            return
        table, columns = chain.table, self.model.scale.columns
        cells = self.model.draw(chain.known, table.keys, chain.bootstrap(rng), rng, table.n_threads)
        rows, known = np.arange(table.first_open, len(cells)), chain.known[:, columns]
        chain.write(rows, self.columns, np.where(np.isnan(known), cells, known)[rows])


def surplus(block: list[int], known: np.ndarray) -> list[int]:
    """The columns of a wide block that other models leave out. They keep the most complete."""
    counts = np.isnan(known[:, block]).sum(axis=0)
    return [block[k] for k in np.argsort(counts, kind="stable")[_MOST_PREDICTORS:]]


def fit_detection(
    setting: Any, rules: Rules, known: np.ndarray, seed: int, n_threads: int
) -> DetectionModel | None:
    """The model that `detection=` asks for. A column with a rule of its own is left to that."""
    columns = rules.columns
    is_flag, is_auto = isinstance(setting, bool | np.bool_), isinstance(setting, str)
    if setting != "auto" if is_auto else not (is_flag or np.iterable(setting)):
        raise bad_setting("detection", '"auto", True, False or a list of columns', setting)
    if (is_flag and not setting) or (is_auto and (rules.clusters or not len(known))):
        return None
    usable = np.setdiff1d(np.arange(len(columns)), [*rules.passed, *rules.derived, *rules.serials])
    ruled = [*rules.applies, *rules.bounds, *rules.instruments, *rules.cluster_level]
    ruled += [d for d in (rules.weights, rules.visit) if d is not None]
    candidates = np.setdiff1d(np.intersect1d(usable, columns.where(NUMBER)), ruled).astype(np.intp)
    if not (is_flag or is_auto):
        named = np.flatnonzero(column_mask("detection", setting, columns.labels))
        if unfit := [columns.labels[d] for d in np.setdiff1d(named, candidates)]:
            raise InputError(
                f"`detection=` names {listed(unfit)}, and takes only columns of numbers that no "
                "other setting names."
            )
        candidates = named
    rng = np.random.default_rng([seed, 2])
    scale = detected_scale(
        columns, known, candidates, usable, rng, n_threads, test=is_auto, select=is_auto or is_flag
    )
    if not is_auto and scale is not None and len(scale.columns) < 2:
        raise InputError(
            "A detection curve needs at least two columns on one scale, and there is only "
            f"{columns.labels[scale.columns[0]]!r}.",
            "List the columns in `detection=`. For one column, use `bounds=` or `not_at_random=`.",
        )
    return None if scale is None else DetectionModel.fit(known, scale, rng, n_threads)
