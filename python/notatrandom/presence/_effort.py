"""Telling a group's species from the effort that went into recording them.

Records of species s arise at the rate effort(x) * p_s(x) (Fithian et al., 2015). Which species was
recorded at a site does not depend on the effort there, so `compare_species` gives every recorded
site an effort of its own and learns how the species differ. `split_common_part` then divides what
they have in common between the effort and the group's niche. docs/models/maxent.md has the reasons.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ._features import HINGE, LEVEL, LINEAR, FeatureSet, ratio, summary
from ._forest import site_ids

# Chosen by spatial cross-validation on presence-only records. The prior's covariance starts as
# PRIOR_SPREAD^2 I and its mean as 0, and these beliefs count for as much as so many species.
PRIOR_SPREAD = 0.2
_COVARIANCE_COUNT, _MEAN_COUNT = 10, 2
# What all species share may be strong, since the effort is part of it.
_COMMON_SPREAD = 2.5
# The variance of the group's own niche, over that between its species. Chosen on simulations.
_KINSHIP = 0.25
_MOST_SITES = 16_384
_FEWEST_SITES_OF_A_SPECIES = 32
_HESSIAN_SITES = 1024
# Of the trend in the number of species at a site, this share is taken for richness and the rest for
# effort. On virtual species a half gains where sites are surveyed, and loses nothing where not.
_RICHNESS = 0.5
# The sizes of the curves, also chosen by spatial cross-validation.
_LINE, _RANK_LINE, _HUMP, _LEVEL = 0.6, 0.8, 0.7, 0.7
_N_SEGMENTS = 10


@dataclass(frozen=True, eq=False)
class Curves:
    """A few smooth response curves for each layer, as weighted sums of the core's features.

    A layer of numbers has a line in its value, and a line and a hump in its rank among the records.
    Each has a standard deviation near 1, so one prior suits the weights of all.
    """

    features: FeatureSet
    coefficients: np.ndarray  # curves x features
    spreads: np.ndarray  # of the features, over the training rows

    @classmethod
    def of(
        cls, values: np.ndarray, records: np.ndarray, n_levels: np.ndarray, n_threads: int
    ) -> "Curves":
        """The curves of the layers that vary over `values` and are known at some of `records`."""
        plain = FeatureSet.of(values, n_levels, ["linear"], 1, n_threads)
        plain = plain.take(~np.isnan(records).all(axis=0)[plain.codes[:, 1]])
        codes, knots, blocks = [plain.codes[:0]], [plain.knots[:0]], []
        for code, knot in zip(plain.codes, plain.knots, strict=True):
            kind, layer, _ = code
            if kind == LEVEL:
                bends, block = np.empty(0), np.array([[_LEVEL]])
            else:
                centre, gain = plain.scalings[layer, :2]
                bends, block = _of_numbers(
                    *((table[:, layer] - centre) * gain for table in (values, records))
                )
            codes += [
                code[None],
                np.tile(np.array([HINGE, layer, layer], np.int32), (len(bends), 1)),
            ]
            knots += [knot[None], bends]
            blocks.append(block)
        features = FeatureSet(plain.scalings, np.concatenate(codes), np.concatenate(knots))
        spreads = summary(features.over(values, n_threads), np.ones(len(values)))[2]
        return cls(features, block_diag(np.zeros((0, 0)), *blocks), spreads)

    def __len__(self) -> int:
        return len(self.coefficients)

    @cached_property
    def leading_features(self) -> np.ndarray:
        """A feature of each curve, which is known wherever the curve is."""
        return np.array([np.flatnonzero(row)[0] for row in self.coefficients], dtype=np.intp)

    @property
    def layers(self) -> np.ndarray:
        return self.features.codes[self.leading_features, 1]

    @property
    def lines(self) -> np.ndarray:
        """The positions of the curves that are lines in a layer's value."""
        return np.flatnonzero(self.features.kinds[self.leading_features] == LINEAR)

    def means(self, known: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Each curve's mean where it is known, from the features' moments. NaN if it never is."""
        means = ratio(sums, known) @ self.coefficients.T
        return np.where(known[..., self.leading_features] > 0, means, np.nan)

    def terms(self, weights: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features' slopes and offsets in the sum of `weights * (curves - centres)`."""
        slopes = weights @ self.coefficients
        offsets = np.zeros_like(slopes)
        np.subtract.at(offsets.T, self.leading_features, (weights * centres).T)
        return slopes, offsets


def _of_numbers(everywhere: np.ndarray, recorded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A layer's knots, and each curve's coefficients on the layer and on the hinges there."""
    ordered = np.sort(recorded[~np.isnan(recorded)])
    line = _LINE / max(np.nanstd(everywhere), ordered.std())
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _N_SEGMENTS + 1)))
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-9]  # nearer ones would cancel in rounding
    if len(knots) < 3:
        return knots[:0], np.array([[line]])
    below, not_above = (np.searchsorted(ordered, knots, side) for side in ("left", "right"))
    rank = (below + not_above) / len(ordered) - 1
    # Legendre's polynomials, joined by straight lines and level beyond the records.
    heights = np.array([_RANK_LINE * 3**0.5 * rank, _HUMP * 5**0.5 * (3 * rank**2 - 1) / 2])
    block = np.zeros((3, 1 + len(knots)))
    block[0, 0] = line
    block[1:, 1:] = np.diff(np.diff(heights) / np.diff(knots), prepend=0, append=0)
    return knots, block[block.any(axis=1)]


class Gaussian(NamedTuple):
    """A belief about weights. With a leading axis, one for each species."""

    mean: np.ndarray
    covariance: np.ndarray


class NewtonFit(NamedTuple):
    weights: np.ndarray  # species x curves
    information: np.ndarray  # the Hessian of each species' negative log likelihood
    log_z: np.ndarray
    expected: np.ndarray  # the records of all species that each site should hold


@dataclass(frozen=True)
class Records:
    """What a fit needs of the records: each species' count, and its means of the curves."""

    counts: np.ndarray
    targets: np.ndarray  # NaN where no record knows the curve
    pooled: np.ndarray  # the means over all records

    @classmethod
    def of(cls, curves: Curves, tables: list[np.ndarray]) -> "Records":
        moments = [curves.features.over(t, 1).moments(np.ones(len(t))) for t in tables]
        known, sums = np.stack(moments, axis=1)
        pooled = curves.means(known.sum(axis=0), sums.sum(axis=0))
        return cls(np.array([len(t) for t in tables], float), curves.means(known, sums), pooled)


class Sites:
    """Sites that each stand for a share of some whole, and the core's passes over them."""

    def __init__(
        self, curves: Curves, values: np.ndarray, shares: np.ndarray, n_threads: int
    ) -> None:
        self.curves = curves
        self.passes = curves.features.over(values, n_threads)
        self.shares = shares / shares.sum()

    @classmethod
    def of_records(cls, curves: Curves, tables: list[np.ndarray], n_threads: int) -> "Sites":
        """The records, each species' in random order. Of very many, the first stand for all."""
        counts = np.array([len(table) for table in tables])
        kept = np.maximum(counts * _MOST_SITES // counts.sum(), _FEWEST_SITES_OF_A_SPECIES)
        kept = np.minimum(kept, counts)
        values = np.concatenate([table[:n] for table, n in zip(tables, kept, strict=True)])
        return cls(curves, values, np.repeat(counts / kept, kept), n_threads)

    @classmethod
    def of_land(
        cls, curves: Curves, background: np.ndarray, records: np.ndarray, n_threads: int
    ) -> "Sites":
        """The background. Some records join it with a trace of weight, in case it misses them."""
        records = records[:: 1 + len(records) // 1024]
        shares = np.repeat(
            [1 / len(background), 0.01 / len(records)], [len(background), len(records)]
        )
        return cls(curves, np.concatenate([background, records]), shares, n_threads)

    def fit(
        self,
        targets: np.ndarray,
        counts: np.ndarray,
        effort: np.ndarray,
        prior: Gaussian,
        start: np.ndarray,
        max_steps: int,
    ) -> NewtonFit:
        return NewtonFit(
            *self.passes.fit_species(
                curves=self.curves.coefficients,
                targets=targets,
                n_records=counts,
                log_effort=_log(effort),
                prior_mean=prior.mean,
                prior_precision=np.linalg.inv(prior.covariance),
                start=start,
                max_steps=max_steps,
                tol=1e-4,
                budget=max(_HESSIAN_SITES, 8 * len(self.curves)),
            )
        )

    def fit_one(
        self, targets: np.ndarray, count: float, effort: np.ndarray, spread: float
    ) -> NewtonFit:
        """The tilt of `effort` under which the curves have these means."""
        prior = isotropic(len(targets), spread)
        return self.fit(targets[None], np.array([count]), effort, prior, prior.mean[None], 30)

    def means_when_tilted(
        self, effort: np.ndarray, weights: np.ndarray, centres: np.ndarray
    ) -> np.ndarray:
        slopes, offsets = self.curves.terms(weights, centres)
        _, p = self.passes.distribution(np.arange(len(slopes)), slopes, offsets, _log(effort))
        return self.curves.means(*self.passes.moments(p))


@dataclass(frozen=True)
class Contrasts:
    """How the species differ, if together they are equally common everywhere."""

    species: Gaussian
    prior: Gaussian
    effort: np.ndarray  # at each recorded site
    metric: np.ndarray  # the covariance of the curves under that effort
    change: float  # the root mean square of the last useful move in the species' log p


def isotropic(n_curves: int, spread: float) -> Gaussian:
    return Gaussian(np.zeros(n_curves), spread**2 * np.eye(n_curves))


def compare_species(
    sites: Sites, records: Records, spread: float, tol: float
) -> Iterator[tuple[float, Contrasts]]:
    """Yield (log likelihood, contrasts) after each sweep, until the species move by `tol` at most.

    The likelihood is that of the records' species given their sites, for each record, less that
    of guessing by the species' counts.
    """
    n_species, n_curves = records.targets.shape
    total = records.counts.sum()
    prior = isotropic(n_curves, spread)
    weights, effort, n_steps = np.zeros((n_species, n_curves)), sites.shares, 3
    last_gain = -np.inf
    while True:
        fit = sites.fit(records.targets, records.counts, effort, prior, weights, n_steps)
        covariances = np.linalg.inv(fit.information + np.linalg.inv(prior.covariance))
        gain = _gain(sites, records, fit, effort)
        # A site's effort is its records over the summed intensity of the species there.
        effort = effort * sites.shares / np.maximum(fit.expected / total, 1e-300)
        # Any tilt can pass between the effort and all species. Take the one under which the
        # effort has the records' means.
        tilt = sites.fit_one(records.pooled, total, effort, 1.0)
        effort, metric = tilt.expected / total, tilt.information[0] / total
        move = fit.weights - tilt.weights - weights
        weights, n_steps = weights + move, 1
        prior = _learn_prior(Gaussian(weights, covariances), spread)
        # Species that never meet drift apart for long, to no purpose. A move that matters is
        # worth about half its square in likelihood.
        square = min(abs(((move @ metric) * move).sum()) / n_species, 2 * abs(gain - last_gain))
        change, last_gain = float(np.sqrt(square)), gain
        yield gain, Contrasts(Gaussian(weights, covariances), prior, effort, metric, change)
        if change <= tol:
            return


def _gain(sites: Sites, records: Records, fit: NewtonFit, effort: np.ndarray) -> float:
    """A species' terms average 0 over its records, so its mean log p there is -log Z."""
    total = records.counts.sum()
    return float(
        -records.counts @ fit.log_z / total - sites.shares @ _log(fit.expected / total / effort)
    )


def _learn_prior(species: Gaussian, spread: float) -> Gaussian:
    """EM's step for the mean and covariance of the species' weights."""
    n_species, n_curves = species.mean.shape
    mean = species.mean.sum(axis=0) / (n_species + _MEAN_COUNT)
    scatter = (species.mean - mean).T @ (species.mean - mean) + species.covariance.sum(axis=0)
    # An inverse-Wishart prior needs a pseudo-species for each dimension. With fewer, the noise in
    # the species' weights widens the covariance that should shrink it, without end.
    count = max(_COVARIANCE_COUNT, n_curves)
    believed = count * isotropic(n_curves, spread).covariance
    return Gaussian(mean, (scatter + believed) / (n_species + count))


def split_common_part(
    contrasts: Contrasts, recorded: Sites, land: Sites, records: Records, spread: float
) -> tuple[Gaussian, Gaussian]:
    """The weights of the species, and those of the effort."""
    total, centres, spread = records.counts.sum(), records.pooled, _COMMON_SPREAD * spread

    def common_part(tilt: np.ndarray) -> NewtonFit:
        targets = recorded.means_when_tilted(contrasts.effort, tilt, centres)
        return land.fit_one(targets, total, land.shares, spread)

    average = contrasts.species.mean.mean(axis=0)
    if_even = common_part(0 * average).weights[0]
    if_average_is_flat = common_part(average).weights[0]
    tilt = average * _straightening(
        if_even, if_average_is_flat - if_even, contrasts.metric, land.curves
    )
    common = common_part(tilt)
    niche = _niche_within(common.weights[0], contrasts, land.curves.layers)
    noise = np.linalg.inv(common.information[0] + np.eye(len(tilt)) / spread**2)
    return (
        Gaussian(
            contrasts.species.mean - tilt + niche.mean,
            contrasts.species.covariance + niche.covariance,
        ),
        Gaussian(common.weights[0] - niche.mean, noise + niche.covariance),
    )


def keep_common_part(
    contrasts: Contrasts, land: Sites, records: Records, spread: float
) -> tuple[Gaussian, Gaussian]:
    """The same, if the effort was even."""
    spread *= _COMMON_SPREAD
    common = land.fit_one(records.pooled, records.counts.sum(), land.shares, spread)
    noise = np.linalg.inv(common.information[0] + np.eye(len(land.curves)) / spread**2)
    even = isotropic(len(land.curves), 0)
    weights, covariances = contrasts.species
    # A lone species differs from no other, and that is certain.
    return Gaussian(weights + common.weights, covariances * (len(weights) > 1) + noise), even


def richness(
    curves: Curves, tables: list[np.ndarray], background: np.ndarray, spread: float, n_threads: int
) -> np.ndarray:
    """The weights that pass from the effort to every species, since richer sites give more records.

    Rows with the same layers are one site, as far as the background shows the layers to tell sites
    apart. The trend is the tilt from the recorded sites to their lists of species.
    """
    found = np.concatenate(tables)
    species = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    lists = pd.DataFrame({"site": site_ids(found), "species": species}).drop_duplicates()
    _, first, lengths = np.unique(lists["site"], return_index=True, return_counts=True)
    if lengths.max() == 1:
        return np.zeros(len(curves))
    sample = np.argsort(first)[:: 1 + len(first) // _MOST_SITES]
    sites = Sites(curves, found[lists.index[first[sample]]], np.ones(len(sample)), n_threads)
    targets = curves.means(*sites.passes.moments(lengths[sample].astype(float)))
    trend = sites.fit_one(targets, len(first), sites.shares, spread).weights[0]
    return _RICHNESS * len(pd.unique(site_ids(background))) / len(background) * trend


def _straightening(
    effort: np.ndarray, shift: np.ndarray, metric: np.ndarray, curves: Curves
) -> np.ndarray:
    """For each curve, the share of `shift` to add to `effort` to make its layer log-linear.

    Species with straight but different responses sum to a U. Taking that sum for flat would bend
    the effort one way and every species the other. The share is the least-squares one, times the
    part of the bend that it explains.
    """
    shares, layers = np.zeros(len(effort)), curves.layers
    for line in curves.lines:
        if not metric[line, line] > 1e-12:
            continue
        own = layers == layers[line]
        bends = metric - np.outer(metric[line], metric[line]) / metric[line, line]
        pair = np.array([effort[own], shift[own]])
        (bend, overlap), (_, reach) = pair @ bends[np.ix_(own, own)] @ pair.T
        if overlap < -1e-12:
            share = min(-overlap / reach, 1)
            shares[own] = share * -share * (2 * overlap + share * reach) / bend
    return shares


def _niche_within(common: np.ndarray, contrasts: Contrasts, layers: np.ndarray) -> Gaussian:
    """The posterior of the niche, given that common = niche + effort.

    The niche is likely to lie where the species differ from each other. The effort's variance is
    the common part's mean square, or more on a layer that holds most of that part.
    """
    niche = (1 / len(contrasts.species.mean) + _KINSHIP) * contrasts.prior.covariance
    of_layer, total = np.bincount(layers, common**2)[layers], max(common @ common, 1e-300)
    effort = np.maximum(of_layer * (of_layer / total), total / max(len(common), 1))
    gain = np.linalg.solve(niche + np.diag(effort), niche).T
    return Gaussian(gain @ common, niche - gain @ niche)


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, np.finfo(float).tiny))
