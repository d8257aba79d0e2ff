"""For each incomplete column, the evidence that its own value decides whether it is missing."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from .._base.loop import progress_bar
from .._data import CATEGORY, NUMBER, Columns, content_order
from .._stats.detection import DetectionModel
from .._stats.detection_evidence import detected_scale
from .._stats.self_masking import SelfMasking
from ._little import standardised_features

_MOST_ROWS = 20_000
_MOST_COLUMNS, _MOST_WORK = 200, 5e7  # each is some seconds
_N_DRAWS = 5
_FIELDS = ["probability", "strength", "mean_shift", "mean_shift_lower", "mean_shift_upper"]


def self_masking_evidence(
    columns: Columns, coded: np.ndarray, ordered: Collection[int], notes: list[str], verbose: bool
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """`Diagnosis.self_masking` and `Diagnosis.detection`. `ordered` marks ordinal categories."""
    rng, labels = np.random.default_rng(0), columns.labels
    missing = np.isnan(coded)
    incomplete = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    found = np.full((len(columns), len(_FIELDS)), np.nan)
    settings = np.full(len(columns), "", object)
    detection = None
    if len(incomplete):
        rows = coded[content_order(coded)[rng.permutation(len(coded))[:_MOST_ROWS]]]
        features, sources = standardised_features(columns, rows)
        if scale := detected_scale(columns, rows, columns.where(NUMBER), sources, rng, 1):
            model = DetectionModel.fit(rows, scale, rng, 1)
            detection = model.report(labels)
            found[scale.columns, 1:] = _under_curve(model, rows, rng)
            settings[scale.columns] = "detection='auto'"

        kinds, n_levels, varying = columns.kinds, columns.n_levels, set(sources)
        rest = [
            d
            for d in incomplete[np.argsort(-missing.sum(axis=0)[incomplete], kind="stable")]
            if not settings[d] and d in varying
            if kinds[d] == NUMBER or (kinds[d] == CATEGORY and (n_levels[d] == 2 or d in ordered))
        ]
        if len(rest) > (most := int(np.clip(_MOST_WORK / (features.size + 1), 1, _MOST_COLUMNS))):
            notes.append(
                f"Only the {most} columns with most missing values were tested for hiding their "
                "own values. Diagnose fewer columns for the others."
            )
            rest = rest[:most]
        with progress_bar(len(rest), "Self-masking", verbose) as bar:
            for d in rest:
                summary = SelfMasking.fit(rows[:, d], features[:, sources != d]).summary()
                found[d] = [summary[field] for field in _FIELDS]
                settings[d] = f"not_at_random={[labels[d]]}"
                bar.update()
    index = pd.Index([labels[d] for d in incomplete], tupleize_cols=False)
    table = pd.DataFrame(found[incomplete], index, _FIELDS)
    return table.assign(setting=settings[incomplete]), detection


def _under_curve(model: DetectionModel, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each column's strength, and the shift of its mean with an interval, as for `SelfMasking`."""
    scale, fitted = model.scale, model.over_columns
    width = len(scale.columns)
    scores = scale.forward(rows)[:, :width]
    # A probit's slope is about 1.7 times smaller than the logit's.
    strengths = -1.7 * fitted.curve[1, :width] * np.nanstd(scores, axis=0)
    missing, at_random = np.isnan(scores), model.at_random(rows, 1)
    keys = np.arange(len(rows), dtype=np.uint64)
    weights = rng.exponential(size=(_N_DRAWS, len(rows)))

    def shift(filled: np.ndarray) -> np.ndarray:
        return np.where(missing, filled - at_random, 0).mean(axis=0)

    mean = shift(model.fill(rows, 1))
    draws = [shift(model.draw(rows, keys, each, rng, 1)) for each in weights]
    margin = 2.78 * np.std(draws, axis=0, ddof=1)  # Student's t, for five draws
    return np.column_stack([strengths, mean, mean - margin, mean + margin])
