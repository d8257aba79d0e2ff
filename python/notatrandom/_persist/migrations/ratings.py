"""The mixtures, the RBM, the ensemble, and the tilt of every rating model."""

import numpy as np
import pandas as pd

from ..state import Part
from .step import Step, mixture_parameters

_N_DRAWS = 400


def _rbm(saved: Part, version: int) -> None:
    if version == 1 and "_parameters" in saved:
        saved["_parameters"] = Part(saved["_parameters"])
    _thesis_model(saved, version)


def _atoms(saved: Part, version: int) -> None:
    saved.setdefault("members_mix", False)


def _ensemble(saved: Part, version: int) -> None:
    if version == 1:
        saved.update(_user_features=None, _item_features=None)
    lent = saved.pop("_lent_tilt", None)
    if "models_" not in saved:
        return
    members = saved["models_"]
    for member in members.values():
        if lent is not None and member["selection_"] == "ignore":
            member["_tilt"] = _tilt({"used": Part(effects=lent, covariance=np.nan)}, saved)
    lead = max(
        members, key=lambda name: (len(members[name]["_tilt"]["draws"]), saved["weights_"][name])
    )
    saved["_tilt"] = members[lead]["_tilt"]


def _thesis_model(saved: Part, version: int) -> None:
    """Their "auto" was another model of selection, which a refit must keep."""
    if "selection_" in saved:
        saved["selection"] = saved["selection_"]
        zeros = np.zeros(len(saved["_scale"]["values"]))
        saved["_tilt"] = _tilt({"used": Part(effects=zeros, covariance=0.0)}, saved)


def _mixture(saved: Part, version: int) -> None:
    mixture_parameters(saved, version)
    _thesis_model(saved, version)


def _ordinal_tilt(saved: Part, version: int) -> None:
    if (effects := saved.pop("value_effects_", None)) is None:
        return
    if (old := saved.get("_tilt")) is None:
        unknown = np.nan if saved["anchored_"] else 0.0
        saved["_tilt"] = _tilt({"used": Part(effects=effects, covariance=unknown)}, saved)
    else:
        saved["_tilt"] = _tilt(old["estimates"], saved, old["typical"], old["n_random"])


def _tilt(
    estimates: dict[str, Part], saved: Part, typical: np.ndarray | None = None, n_random: int = 0
) -> Part:
    """Format 2 held normal approximations, and `tilt_` keeps their figures."""
    scale = saved["_scale"]["values"].astype(float)
    typical = np.empty((0, len(scale))) if typical is None else typical.astype(float)
    position = np.linspace(-0.5, 0.5, len(scale))
    to_shape = np.linalg.pinv(np.column_stack([position, position**2 - np.mean(position**2)]))
    rows = {}
    for name, estimate in estimates.items():
        effects = estimate["effects"]
        covariance = np.broadcast_to(estimate["covariance"], (len(scale),) * 2)
        shift = error = np.nan if effects.any() else 0.0
        if len(typical):
            unrated = typical * np.exp(effects.min() - effects)
            unrated /= unrated.sum(axis=1, keepdims=True)
            slopes = np.mean(unrated * ((unrated @ scale)[:, None] - scale), axis=0)
            shift = np.mean(unrated @ scale - typical @ scale / typical.sum(axis=1))
            error = np.sqrt(max(slopes @ covariance @ slopes, 0))
        (rise, bend), errors = (
            to_shape @ effects,
            np.diag(to_shape @ covariance @ to_shape.T) ** 0.5,
        )
        rows[name] = [rise, errors[0], bend, errors[1], shift, error]
    columns = ["rise", "rise_se", "bend", "bend_se", "shift", "shift_se"]
    used, draws = estimates["used"], typical[:0]
    if len(typical):
        variances, axes = np.linalg.eigh(used["covariance"])
        normals = np.random.default_rng(0).standard_normal((_N_DRAWS // 2, len(scale)))
        draws = (
            used["effects"] + np.vstack([normals, -normals]) @ (axes * variances.clip(0) ** 0.5).T
        )
    return Part(
        effects=used["effects"],
        draws=draws,
        typical=typical,
        table=pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="estimate"), columns),
        prior_share=np.nan,
        n_random=n_random,
        has_exposures=False,
    )


STEPS: dict[str, Step] = {
    "MultinomialMixture": _mixture,
    "DirichletProcessMixture": _thesis_model,
    "ConditionalRBM": _rbm,
    "OrdinalFactors": _ordinal_tilt,
    "DirichletAtoms": _atoms,
    "RatingEnsemble": _ensemble,
}
