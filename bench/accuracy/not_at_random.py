"""The detection curve and self-masking: their gains, their false alarms and their harm."""

import argparse
import time
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import notatrandom as nar
from bench.loaders.populations import read
from bench.loaders.tables import MIXED, NUMERIC, mixed_task, numeric_task
from notatrandom._data import NUMBER, Columns
from notatrandom._stats.detection_evidence import detected_scale

RULES = ("own value", "other column", "sum of others", "predicted value")
AT_RANDOM = (
    "chance",
    "rates",
    "two rates",
    "one driver",
    "incomplete driver",
    "a driver each",
    "sum",
    "dropout",
    "previous",
    "design",
)
UNDETECTED = ("soft limit", "hard limit", "limit and chance")
SHAPES = {
    "one factor": [(300, 6), (2000, 12), (30, 400)],
    "three factors": [(300, 6), (2000, 12), (30, 400)],
    "visits": [(300, 6), (2000, 12)],
    "features": [(8, 1000), (200, 60), (500, 12)],
    "runs": [(1000, 6), (200, 4)],
}
_PUPILS = ["iqv", "iqp", "sex", "ses", "min", "rpg", "lpr", "lpo", "apr", "apo"]


def read_peptides(folder: Path, n_rows: int | None) -> tuple[pd.DataFrame, np.ndarray]:
    """Log2 intensities, with the runs levelled on the complete human peptides; and the E. coli."""
    table = pd.read_csv(folder / "peptides/log2_intensity.csv.gz")
    table = table.sample(n_rows or len(table), random_state=0, ignore_index=True)
    is_spiked, runs = table["spiked"].to_numpy() == 1, table.iloc[:, 2:]
    human = runs[~is_spiked].dropna().to_numpy()
    return runs - np.median(human - human.mean(axis=1, keepdims=True), axis=0), is_spiked


def peptides(folder: Path, seeds: range) -> None:
    """The change from the first four runs to the last four, where only the first lack values."""
    runs, is_spiked = read_peptides(folder, 12_000)
    missing = runs.isna().to_numpy()
    scored = missing[:, :4].any(axis=1) & ~missing[:, -4:].any(axis=1)
    for detection, form in product(("auto", False), ("runs as columns", "runs as rows", "raw")):
        table = {"runs as columns": runs, "runs as rows": runs.T, "raw": 2**runs}[form]
        for seed in seeds if detection else seeds[:1]:
            filled = nar.Imputer(detection=detection, random_state=seed).fit_transform(table).values
            filled = filled.T if form == "runs as rows" else filled
            filled = np.log2(np.maximum(filled, 1)) if form == "raw" else filled
            change = filled[:, -4:].mean(axis=1) - filled[:, :4].mean(axis=1)
            up, level = change[scored & is_spiked], change[scored & ~is_spiked]
            auc = stats.mannwhitneyu(up, level).statistic / up.size / level.size
            rmse = np.sqrt(np.mean((up - np.log2(3)) ** 2))
            print(f"{detection=}, {form}: mean {up.mean():.3f}, RMSE {rmse:.3f}, AUC {auc:.4f}")


def speed(folder: Path) -> None:
    runs = read_peptides(folder, None)[0]
    for table, detection in product((runs, runs.T), ("auto", False)):
        start = time.perf_counter()
        nar.Imputer(detection=detection, random_state=0).fit(table)
        print(f"{table.shape}, {detection=}: {time.perf_counter() - start:.1f} s", flush=True)


def simulated(kind: str, n_rows: int, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """In "features" the columns differ in level, as proteins do, and in "runs" the rows."""
    if kind == "runs":
        return simulated("features", n_columns, n_rows, rng).T
    noise, factors = rng.normal(size=(n_rows, n_columns)), rng.normal(size=(n_rows, 3))
    mixed = factors @ rng.normal(size=(3, n_columns)) / np.sqrt(3)
    return {
        "one factor": factors[:, :1] + 0.6 * noise,
        "three factors": mixed + 0.6 * noise,
        "visits": factors[:, :1] + 0.5 * noise.cumsum(axis=1),
        "features": rng.normal(0, 2, n_columns) + 0.4 * (mixed + noise),
    }[kind]


def hidden_cells(whole: np.ndarray, rule: str, rng: np.random.Generator) -> np.ndarray:
    (n_rows, width), z = whole.shape, stats.zscore(whole)
    lots, place, half = rng.random(whole.shape), np.arange(width), width // 2
    if rule in UNDETECTED:
        blur = (rule == "soft limit") * rng.normal(0, 0.7 * whole.std(), whole.shape)
        by_chance = 0.08 * (rule == "limit and chance")
        return (whole + blur < np.quantile(whole, 0.2 - by_chance)) | (lots < by_chance)
    if rule == "dropout":
        leaves = lots < special.expit(np.roll(z, 1, axis=1) - np.log(2 * width))
        return (place > 0) & (((leaves & (place > 0)).cumsum(axis=1) > 0) | (lots > 0.97))
    if rule == "previous":
        hidden = np.zeros(whole.shape, bool)
        for d in place[1:]:
            hidden[:, d] = lots[:, d] < np.where(
                hidden[:, d - 1], 0.2, special.expit(z[:, d - 1] - 1.5)
            )
        return hidden
    others = z.sum(axis=1, keepdims=True) - z
    probabilities = {
        "chance": 0.2,
        "rates": rng.uniform(0, 0.6, width),
        "two rates": np.where(whole.mean(axis=0) > np.median(whole.mean(axis=0)), 0.05, 0.3),
        "one driver": (place > 0) * special.expit(1.5 * z[:, :1] - 1),
        "incomplete driver": 0.1 + 0.9 * (place > 0) * special.expit(1.5 * z[:, :1] - 1),
        "a driver each": (place >= half) * special.expit(z[:, rng.integers(half, size=width)] - 1),
        "sum": (place >= half) * special.expit(1.5 * z[:, :half].mean(axis=1, keepdims=True) - 1),
        # One column a row, by the sum of the others, as in mice's ampute.
        "design": (place == rng.integers(width, size=(n_rows, 1)))
        * special.expit(stats.zscore(others)),
    }
    return lots < probabilities[rule]


def firing(folder: Path, n_seeds: int) -> None:
    """In how many tables "auto" uses the curve, and the ratio of RMSEs where that is an error."""
    counts = {}
    for kind, shapes in SHAPES.items():
        for shape, rule, seed in product(shapes, AT_RANDOM + UNDETECTED, range(n_seeds)):
            rng = np.random.default_rng(seed)
            whole = simulated(kind, *shape, rng)
            hidden = hidden_cells(whole, rule, rng)
            kept = np.ix_(~hidden.all(axis=1), ~hidden.all(axis=0))
            whole, table = whole[kept], np.where(hidden, np.nan, whole)[kept]
            fires = uses_curve(table)
            row = counts.setdefault(f"{kind} {shape}", dict.fromkeys(AT_RANDOM + UNDETECTED, 0))
            row[rule] += fires
            if fires and rule in AT_RANDOM:
                on, off = (
                    np.linalg.norm(
                        nar.Imputer(detection=d, random_state=0).fit_transform(table) - whole
                    )
                    for d in ("auto", False)
                )
                print(f"in error: {kind} {shape}, {rule}: RMSE times {on / off:.3f}")
    print(pd.DataFrame(counts).T.to_string())
    real = [numeric_task(folder, name) for name in NUMERIC] + [mixed_task(folder, n) for n in MIXED]
    print("real tables:", sum(uses_curve(table) for table, _ in real), "of", len(real))


def uses_curve(table: np.ndarray | pd.DataFrame) -> bool:
    """What `Imputer` decides, without the cost of its other models."""
    columns = Columns.of(table)
    used, rng = np.arange(len(columns)), np.random.default_rng(0)
    return bool(detected_scale(columns, columns.encode(table), columns.where(NUMBER), used, rng, 1))


def false_discoveries(n_features: int = 2000, n_tables: int = 10) -> None:
    """Six runs against six. A tenth of the features change by 2, and low values go undetected."""
    rng, group = np.random.default_rng(0), np.arange(12) >= 6
    effects = np.where(np.arange(n_features) % 10, 0, rng.choice([-2, 2], n_features))
    noise = rng.normal(size=(n_features, 12)) * rng.lognormal(np.log(0.4), 0.3, (n_features, 1))
    whole = rng.normal(22, 2, (n_features, 1)) + effects[:, None] * group + noise
    hidden = whole + rng.normal(size=whole.shape) < 20.5
    kept = ~hidden.all(axis=1)
    table, effects = np.where(hidden, np.nan, whole)[kept], effects[kept]
    is_sparse = np.isnan(table).mean(axis=1) >= 1 / 3

    def contrast(filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, second = filled[:, ~group], filled[:, group]
        variances = (first.var(axis=1, ddof=1) + second.var(axis=1, ddof=1)) / 6
        return second.mean(axis=1) - first.mean(axis=1), variances

    for detection in ("auto", False):
        imputer = nar.Imputer(detection=detection, random_state=0).fit(table)
        results = zip(*map(contrast, imputer.sample_imputations(table, n_tables)), strict=True)
        pooled, (change, variance) = (
            nar.pool(*results, df_complete=10),
            contrast(imputer.transform(table)),
        )
        single = 2 * stats.t.sf(abs(change) / np.sqrt(variance), 10)
        null, changed = is_sparse & (effects == 0), is_sparse & (effects != 0)
        print(
            f"{detection=}: null features significant: {np.mean(single[null] < 0.05):.1%} from one "
            f"fill, {np.mean(pooled['pvalue'][null] < 0.05):.1%} pooled; changed ones: "
            f"{np.mean(pooled['pvalue'][changed] < 0.05):.1%} pooled, with a mean change of "
            f"{np.mean((change * np.sign(effects))[changed]):.2f}"
        )


def populations(folder: Path) -> dict[str, tuple[pd.DataFrame, str]]:
    """Complete tables, each with the column to hide."""
    men = read(folder, "wage")
    return {
        "pupils": (read(folder, "brandsma")[_PUPILS].dropna(), "lpo"),
        "log wage": (men.assign(wage=np.log(men["wage"])), "wage"),
        "schools": (read(folder, "school").drop(columns="school"), "mAch"),
    }


def masked_samples(table: pd.DataFrame, column: str, rule: str, n: int) -> Iterator[pd.DataFrame]:
    """2,000 rows, in which the standardised column loses 30% by the rule."""
    table, rng = table.assign(**{column: stats.zscore(table[column])}), np.random.default_rng(4)
    y = table[column].to_numpy()
    others = stats.zscore(
        pd.get_dummies(table.drop(columns=column), drop_first=True).to_numpy(float)
    )
    cause = {
        "own value": y,
        "other column": others[:, np.abs(y @ others).argmax()],
        "sum of others": others @ np.sign(y @ others),
        "predicted value": others @ np.linalg.lstsq(others, y, rcond=None)[0],
    }[rule]
    for _ in range(n):
        rows = rng.integers(len(table), size=2000)
        sample = table.iloc[rows].reset_index(drop=True)
        sample.loc[rng.random(2000) < special.expit(stats.zscore(cause[rows]) - 1), column] = np.nan
        yield sample


def self_masking(folder: Path, n_samples: int) -> None:
    """The bias of the mean, in standard deviations, and the coverage of its 95% interval."""
    for (name, (table, column)), rule in product(populations(folder).items(), RULES):
        report = []
        for setting in (None, [column]):
            rows = []
            for seed, sample in enumerate(masked_samples(table, column, rule, n_samples)):
                imputer = nar.Imputer(not_at_random=setting, random_state=seed).fit(sample)
                cells = [draw[column] for draw in imputer.sample_imputations(sample, 5)]
                rows.append(nar.pool([x.mean() for x in cells], [x.sem() ** 2 for x in cells]))
            runs = pd.concat(rows)
            covered = (runs["lower"] < 0) & (runs["upper"] > 0)
            report.append(f"{runs['estimate'].mean():+.3f}, {covered.mean():.0%}")
        print(f"{name}, {rule}: at random {report[0]}; corrected {report[1]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    tasks = ["peptides", "speed", "firing", "discoveries", "self-masking"]
    parser.add_argument("--tasks", nargs="+", default=tasks, choices=tasks)
    parser.add_argument("--samples", type=int, default=100)
    arguments = parser.parse_args()
    folder = arguments.folder
    warnings.simplefilter("ignore")
    runs = {
        "peptides": lambda: peptides(folder, range(3)),
        "speed": lambda: speed(folder),
        "firing": lambda: firing(folder, 10),
        "discoveries": false_discoveries,
        "self-masking": lambda: self_masking(folder, arguments.samples),
    }
    for task in arguments.tasks:
        runs[task]()


if __name__ == "__main__":
    main()
