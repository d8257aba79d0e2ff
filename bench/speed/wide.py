"""Every public name and every command beside a peer or plain NumPy, worst ratio first.

A yardstick does the plainest version of the same job, so a ratio says where to look and is no
comparison of equals. `growth` is the time at the large size over that at the small one, which has a
tenth of the rows.
"""

import argparse
import contextlib
import io
import os
import pickle
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn import discriminant_analysis, ensemble, linear_model, metrics, mixture, model_selection
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import notatrandom as nar
from notatrandom.cli import main as run_command

Work = Callable[[], Any]
# A public name or a command line, with a note after a space; our call; the yardstick, and its call.
Case = tuple[str, Work, str, Work]

SIZES = {"small": 1, "large": 10}


def sparse_reviews(n_users: int) -> pd.DataFrame:
    """One to three ratings for each user, of a long-tailed catalogue, with text for ids."""
    rng, n_items = np.random.default_rng(0), n_users // 6
    user = np.repeat(np.arange(n_users), rng.integers(1, 4, n_users))
    item = np.minimum(n_items * rng.random(len(user)) ** 3, n_items - 1).astype(int)
    liking = rng.normal(3.6, 0.5, n_items)[item] + rng.normal(size=len(user))
    frame = pd.DataFrame({"user": user, "item": item, "rating": liking.round().clip(1, 5)})
    frame = frame.drop_duplicates(["user", "item"]).astype(int)
    return frame.assign(user="u" + frame["user"].astype(str), item="i" + frame["item"].astype(str))


def mixed_table(n_rows: int, n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Numbers, skewed amounts and categories with 15% missing, and an outcome."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_rows, 3))
    cells = factors @ rng.normal(size=(3, n_columns)) + rng.normal(size=(n_rows, n_columns))
    table = pd.DataFrame(cells).add_prefix("c")
    for name in table.columns[3::5]:
        table[name] = np.exp(table[name] / 2)
    for name in table.columns[4::5]:
        table[name] = pd.qcut(table[name], 4, labels=list("abcd")).astype(str)
    outcome = factors[:, 0] + factors[:, 1] * factors[:, 2] + rng.normal(0, 0.7, n_rows)
    return table.mask(rng.random(table.shape) < 0.15), outcome


def command(line: str) -> None:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        if run_command(line.split()):
            raise RuntimeError(err.getvalue())


def drawn(plot: Callable[..., Any], *inputs: Any, **settings: Any) -> Work:
    """Drawing a plot to the end. An input that is a function is called first."""

    def work() -> None:
        from matplotlib import pyplot

        plot(*(given() if callable(given) else given for given in inputs), **settings)
        pyplot.gcf().canvas.draw()
        pyplot.close("all")

    return work


def plain_plot() -> None:
    from matplotlib import pyplot

    drawn(pyplot.plot, np.arange(100))()


def plot_case(name: str, *inputs: Any, **settings: Any) -> Case:
    return (
        f"plots.{name}",
        drawn(getattr(nar.plots, name), *inputs, **settings),
        "a line",
        plain_plot,
    )


def as_matrix(frame: pd.DataFrame) -> sparse.csr_matrix:
    places = pd.factorize(frame["user"])[0], pd.factorize(frame["item"])[0]
    return sparse.csr_matrix((frame["rating"].to_numpy("float32"), places))


def als(frame: pd.DataFrame) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(16, num_threads=int(os.environ.get("OMP_NUM_THREADS", "0")))
    model.fit(as_matrix(frame), show_progress=False)
    return model


def rating_cases(scale: int) -> Iterator[Case]:
    reviews = sparse_reviews(5000 * scale)
    simulate = partial(nar.simulate_ratings, 400 * scale, 100, random_state=0)
    chosen, random = simulate()
    frame, asked = chosen.to_frame(), random.to_frame()
    for name, table in {"reviews": reviews, "chosen": frame, "asked": asked}.items():
        table.to_csv(f"{name}.csv", index=False)
    fit_als, matrix = ("ALS's fit", partial(als, frame)), as_matrix(frame)
    peer, users = cache(fit_als[1]), frame["user"].unique()
    pairs = asked["user"], asked["item"]
    means = "groupby", lambda: frame.groupby("item")["rating"].agg(["mean", "sem"])
    products = "NumPy's products", lambda: (np.ones((len(asked), 16)) ** 2).sum(axis=1)
    lists = "ALS's lists", lambda: peer().recommend(np.arange(matrix.shape[0]), matrix)
    quick = nar.MultinomialMixture(5, random_state=0)

    yield "Ratings", partial(nar.Ratings, reviews), "factorize", partial(as_matrix, reviews)
    yield "Ratings split", chosen.split, "sample", partial(frame.sample, frac=0.8)
    yield (
        "simulate_ratings",
        simulate,
        "normal",
        lambda: np.random.default_rng().normal(size=(400 * scale, 100)),
    )
    read = "read_csv", partial(pd.read_csv, "reviews.csv")
    yield "read_ratings", partial(nar.read_ratings, "reviews.csv"), *read
    yield "DaskRatings", partial(dask_ratings, reviews), "factorize", partial(as_matrix, reviews)
    models = {}
    for name in (
        "OrdinalFactors",
        "MultinomialMixture",
        "DirichletProcessMixture",
        "ConditionalRBM",
        "RatingEnsemble",
        "ResponseModel",
    ):
        kind = getattr(nar, name)
        models[name] = model = cache(lambda kind=kind: kind(random_state=0).fit(chosen))
        yield name, model, *fit_als
        yield f"{name} recommend", lambda model=model: model().recommend(users), *lists
        if name in ("OrdinalFactors", "ResponseModel"):
            yield (
                f"{name} on reviews",
                partial(kind().fit, reviews),
                "ALS's fit",
                partial(als, reviews),
            )
        if name != "ResponseModel":
            yield f"{name} predict", lambda model=model: model().predict(*pairs), *products
    model = models["OrdinalFactors"]
    yield (
        "load",
        lambda: (model().save("a.nar"), nar.load("a.nar")),
        "pickle",
        lambda: pickle.loads(pickle.dumps(model())),
    )
    yield "evaluate", lambda: nar.evaluate(model(), random), *products
    yield (
        "estimate_error",
        lambda: nar.estimate_error(model().predict, chosen, model=model()),
        *fit_als,
    )
    merge = "merge", lambda: frame.merge(asked, on=["user", "item"])
    yield "evaluate_lists", partial(nar.evaluate_lists, frame[["user", "item"]], random), *merge
    yield "compare", partial(nar.compare, chosen, random), *fit_als
    yield "cross_validate_users", partial(nar.cross_validate_users, quick, chosen, random), *fit_als
    for name, given, yardstick in (
        ("item_averages", (chosen,), fit_als),
        ("selection_effect", (chosen, random), means),
        ("selection_sensitivity", (chosen,), fit_als),
    ):
        report = cache(partial(getattr(nar, name), *given))
        yield name, report, *yardstick
        yield plot_case(name, report)
    for line, yardstick in {
        "fit chosen.csv -o model.nar": fit_als,
        "recommend model.nar -o out.csv": lists,
        "predict model.nar asked.csv -o out.csv": (
            "pandas in and out",
            lambda: pd.read_csv("asked.csv").to_csv("out.csv"),
        ),
        "averages chosen.csv -o out.csv": fit_als,
        "compare chosen.csv --random asked.csv": fit_als,
        "experiment chosen.csv --random asked.csv --sizes 2 --n-folds 2": fit_als,
    }.items():
        yield f"notatrandom {line.split()[0]}", partial(command, line), *yardstick


def dask_ratings(frame: pd.DataFrame) -> None:
    import dask.dataframe
    from distributed import Client

    with Client(processes=False, dashboard_address=None):
        nar.DaskRatings(dask.dataframe.from_pandas(frame, npartitions=2))


def table_cases(scale: int) -> Iterator[Case]:
    table, outcome = mixed_table(1000 * scale, 20)
    numbers, labels = table.select_dtypes("number"), outcome > 0
    coded = pd.get_dummies(table, dtype=float)
    full = coded.fillna(coded.mean())
    levels = numbers.rank(pct=True).mul(4).round()
    table.to_csv("table.csv", index=False)
    chained = "IterativeImputer", lambda: IterativeImputer().fit_transform(coded)
    gaussians = "GaussianMixture", lambda: mixture.GaussianMixture(4, random_state=0).fit(full)
    correlations = "corr", numbers.corr
    logistic = "LogisticRegression", lambda: linear_model.LogisticRegression().fit(full, labels)

    yield (
        "read_table",
        partial(nar.read_table, "table.csv"),
        "read_csv",
        partial(pd.read_csv, "table.csv"),
    )
    imputer = cache(lambda: nar.Imputer(random_state=0).fit(table))
    draws = cache(lambda: imputer().sample_imputations(table, 5))
    filled = cache(lambda: imputer().transform(table))
    yield "Imputer", imputer, *chained
    yield "Imputer transform", filled, "fillna", lambda: coded.fillna(coded.mean())
    yield (
        "Imputer one row",
        lambda: imputer().transform(table[:1]),
        "fillna",
        lambda: coded[:1].fillna(0),
    )
    yield "Imputations", draws, *chained
    yield plot_case("imputed_values", table, filled)
    yield plot_case("traces", draws)
    estimates, covariances = np.eye(5 * scale, 20), [np.eye(20)] * 5 * scale
    rubin = "NumPy's rules", lambda: stats.t.sf(estimates.mean(0) / (1 + estimates.var(0)), 9)
    yield "pool", partial(nar.pool, estimates, variances=1 + estimates), *rubin
    yield (
        "pooled_test",
        partial(nar.pooled_test, estimates, [0, 1], covariances=covariances),
        *rubin,
    )

    def mean(draw: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return draw[["c0"]].mean(), draw[["c0"]].sem() ** 2

    tipping = cache(lambda: nar.tipping_point(imputer(), table, mean, "c0", [0, 1, 2], n=3))
    yield "tipping_point", tipping, *chained
    yield plot_case("tipping_point", tipping)
    yield "FactorMixture", partial(nar.FactorMixture(random_state=0).fit, numbers), *gaussians
    detecting = cache(lambda: nar.FactorMixture(detection=True).fit(numbers.mask(numbers < -2)))
    yield "FactorMixture with detection", detecting, *gaussians
    yield plot_case("detection_curve", lambda: detecting())
    yield "LatentClass", partial(nar.LatentClass(random_state=0).fit, levels), *gaussians
    seen = np.where(full["c0"] + outcome > -1, outcome, np.nan)
    heckman = nar.HeckmanRegression(instruments=["c0"])
    yield "HeckmanRegression", partial(heckman.fit, full[numbers.columns], seen), *logistic

    yield "diagnose", partial(nar.diagnose, table), *correlations
    yield "littles_test", partial(nar.littles_test, numbers), *correlations
    yield "ampute", partial(nar.ampute, full, mechanism="mar"), "mask", lambda: full.mask(full > 1)
    yield plot_case("missing_patterns", table)
    joint = np.full((2,) * 6, 1 / 64).reshape(8, 8)
    for name in ("selection_factorization", "pattern_mixture_factorization"):
        yield (
            name,
            partial(getattr(nar, name), joint),
            "division",
            lambda: pd.DataFrame(joint / joint.sum(0)),
        )
    yield (
        "classify_mechanism",
        partial(nar.classify_mechanism, 8 * joint),
        "division",
        lambda: pd.DataFrame(joint / joint.sum(0)),
    )

    for name, kind, y in (
        ("MissingDataClassifier", ensemble.HistGradientBoostingClassifier, labels),
        ("MissingDataRegressor", ensemble.HistGradientBoostingRegressor, outcome),
        ("KernelLogisticRegression", ensemble.HistGradientBoostingClassifier, labels),
    ):
        model = cache(partial(getattr(nar, name)().fit, table, y))
        peer = cache(partial(kind().fit, coded, y))
        yield name, model, "boosting", partial(kind().fit, coded, y)
        for note, rows in ("predict", slice(None)), ("one row", slice(1)):
            ours = partial(lambda fit, X: fit().predict(X), model, table[rows])
            yield (
                f"{name} {note}",
                ours,
                "boosting",
                partial(lambda fit, X: fit().predict(X), peer, coded[rows]),
            )
    quadratic = discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.1)
    yield (
        "FactorDiscriminant",
        partial(nar.FactorDiscriminant().fit, table, labels),
        "QDA",
        partial(quadratic.fit, full, labels),
    )
    yield (
        "missing_kernel",
        partial(nar.missing_kernel, numbers[:3000]),
        "rbf_kernel",
        partial(metrics.pairwise.rbf_kernel, full[:3000]),
    )
    pair = numbers.iloc[:300, :2]
    yield plot_case(
        "decision_regions", lambda: nar.FactorDiscriminant().fit(pair, labels[:300]), pair
    )
    yield plot_case("kernel_repair", pair)
    yield "notatrandom impute", partial(command, "impute table.csv -o out.csv"), *chained
    yield "notatrandom diagnose", partial(command, "diagnose table.csv"), *correlations


def species_cases(scale: int) -> Iterator[Case]:
    import rasterio

    rng, side, n_records = np.random.default_rng(0), int(200 * scale**0.5), 500 * scale
    cells, grid = rng.normal(size=(8, side, side)), rasterio.Affine(1, 0, 0, 0, -1, side)
    with rasterio.open("layers.tif", "w", "GTiff", side, side, 8, None, grid, "float32") as file:
        file.write(cells)
    stack, (x, y) = nar.RasterStack("layers.tif"), rng.uniform(0, side, (2, n_records))
    found, land = stack.sample(x, y), stack.draw_background(random_state=0)
    kinds = (found.to_numpy() @ rng.normal(size=(8, 6)) + rng.gumbel(size=(n_records, 6))).argmax(1)
    X, species = pd.concat([found, land]), np.r_[kinds, np.full(len(land), np.nan)]
    wide = pd.concat([X, pd.DataFrame(rng.normal(size=(len(X), 40)), X.index)], axis=1)
    present, records = species == 0, pd.DataFrame({"species": kinds, "x": x, "y": y})
    records.to_csv("records.csv", index=False)
    for name, sites in {"found": found, "land": land}.items():
        pd.concat({name: sites}, names=["species"]).to_csv(f"{name}.csv")

    def copy_raster() -> None:
        with rasterio.open("layers.tif") as file:
            layer, profile = file.read().sum(axis=0), file.profile | {"count": 1}
        with rasterio.open("copy.tif", "w", **profile, compress="deflate") as file:
            file.write(layer, 1)

    def logistic(sites: pd.DataFrame = X) -> None:
        linear_model.LogisticRegression().fit(np.c_[sites, sites**2], present)

    def forest(sites: pd.DataFrame = X) -> None:
        ensemble.ExtraTreesClassifier().fit(sites.to_numpy()[:n_records], kinds)

    raster, trees = ("rasterio", copy_raster), ("ExtraTrees", forest)
    ranks = "roc_curve", partial(metrics.roc_curve, present, X.iloc[:, 0])
    one = cache(partial(nar.Maxent(regularization=[1, 2]).fit, X, present))
    group = cache(partial(nar.MultiSpeciesMaxent().fit, X, species))
    yield "RasterStack", stack.draw_background, *raster
    yield (
        "read_swd",
        partial(nar.read_swd, "found.csv", "land.csv"),
        "read_csv",
        partial(pd.read_csv, "land.csv"),
    )
    yield "Maxent", partial(nar.Maxent().fit, X, present), "LogisticRegression", logistic
    yield "Maxent with a search", one, "LogisticRegression", logistic
    yield "Maxent map", lambda: one().predict_raster(stack, "map.tif"), *raster
    yield "MultiSpeciesMaxent", group, *trees
    yield "MultiSpeciesMaxent maps", lambda: group().predict_rasters(stack, "maps"), *raster
    folds = (
        "GroupKFold",
        lambda: list(model_selection.GroupKFold().split(X, groups=X.index.codes[0] // 50)),
    )
    yield "SpatialBlocks", lambda: list(nar.SpatialBlocks().split(X, present)), *folds
    validate = partial(nar.cross_validate_species, nar.MultiSpeciesMaxent())
    yield "cross_validate_species", partial(validate, X, species), *trees
    yield (
        "cross_validate_species on 48 layers",
        partial(validate, wide, species),
        "ExtraTrees",
        partial(forest, wide),
    )
    for name in ("boyce_index", "presence_thresholds"):
        yield name, partial(getattr(nar, name), present, X.iloc[:, 0]), *ranks
    yield "map_species", partial(nar.map_species, records, stack, "maps"), *trees
    yield "notatrandom map", partial(command, "map records.csv layers.tif -o maps"), *trees
    yield plot_case("response_curves", one)
    yield plot_case("regularization_path", one)
    yield plot_case("permutation_importance", lambda: one().permutation_importance(X, present))
    yield plot_case("raster_map", "map.tif")


def start_cases(scale: int) -> Iterator[Case]:
    def python(*words: str) -> Work:
        return partial(subprocess.run, [sys.executable, *words], capture_output=True)

    numpy = "import numpy", python("-c", "import numpy")
    yield (
        "start import",
        python("-c", "import notatrandom"),
        "import pandas",
        python("-c", "import pandas"),
    )
    for line in ("--help", "impute --help", "fit a.csv -o a.nar --mistyped"):
        yield f"start {line}", python("-m", "notatrandom", *line.split()), *numpy
    yield "build_info", nar.build_info, "show_config", partial(np.show_config, "dicts")


AREAS = {
    "start": start_cases,
    "ratings": rating_cases,
    "tables": table_cases,
    "species": species_cases,
}


def cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def measure(areas: list[str], scale: int, only: str, clock: Callable[[], float]) -> pd.DataFrame:
    """Our call runs once. A yardstick gets the best of three, unless it is slow."""

    def seconds(work: Work) -> float:
        start = clock()
        work()
        return clock() - start

    @cache
    def best(work: Work) -> float:
        return min([first := seconds(work), *(seconds(work) for _ in range(2 * (first < 1)))])

    rows = {}
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, ours, yardstick, theirs in (c for area in areas for c in AREAS[area](scale)):
            if re.search(only, name):
                unit = best(theirs)
                try:
                    taken = seconds(ours)
                except Exception as error:  # one refusal should not hide the other figures
                    print(f"{name} failed: {error!r}", file=sys.stderr)
                    taken = np.nan
                rows[name] = taken, yardstick, taken / unit
    return pd.DataFrame(rows.values(), list(rows), ["seconds", "yardstick", "ratio"])


def untimed(names: pd.Index) -> list[str]:
    """The functions, estimators and commands that have no case. Results and warnings need none."""
    from notatrandom.cli._commands import COMMANDS

    results = {"plots", "Diagnosis", "LittlesTest", "PooledTest"}
    public = {name for name in nar.__all__ if not name.endswith(("Warning", "Error"))} - results
    public |= {f"plots.{name}" for name in nar.plots.__all__}
    return sorted({*public, *(f"notatrandom {name}" for name in COMMANDS)} - set(names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not used: all the inputs are made up")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--areas", nargs="+", choices=AREAS, default=list(AREAS))
    parser.add_argument("--only", default="", help="a pattern for the names of the cases")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    arguments = parser.parse_args()
    os.environ.setdefault("MPLBACKEND", "agg")
    warnings.simplefilter("ignore")
    for name in nar.__all__:  # so that no case pays for an import
        getattr(nar, name)
    clock = cpu_seconds if arguments.cpu else time.perf_counter
    tables = {
        size: measure(arguments.areas, SIZES[size], arguments.only, clock)
        for size in arguments.sizes
    }
    table = tables[arguments.sizes[-1]]
    if len(tables) == 2:
        table["small ratio"] = tables["small"]["ratio"]
        table["growth"] = tables["large"]["seconds"] / tables["small"]["seconds"]
    print(table.sort_values("ratio", ascending=False).to_string(float_format="{:.3g}".format))
    if not arguments.only and len(arguments.areas) == len(AREAS) and (rest := untimed(table.index)):
        print("Not timed:", ", ".join(rest))


if __name__ == "__main__":
    main()
