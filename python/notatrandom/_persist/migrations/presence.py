"""`Maxent` and `MultiSpeciesMaxent`."""

import numpy as np

from ..state import Part
from .step import Step

_STACKED = {"covariance": "covariances", "entropy": "entropies"}


def _site_model(saved: Part) -> None:
    """With no trees, and with no records by which to rule out any ground."""
    if "n_features_in_" in saved:
        saved["_forest"] = None
        saved["_coverage"] = Part(
            n_records=0,
            n_missing=np.zeros(saved["n_features_in_"], int),
            required=np.zeros(0, int),
            unrecorded=np.zeros((0, 2), int),
            bounded=np.zeros(0, int),
        )


def _maxent(saved: Part, version: int) -> None:
    _site_model(saved)
    if version == 1:
        saved.update(thresholds_=None, _quantiles=None, _replicates=None)


def _replicates(saved: Part, version: int) -> None:
    saved["tree_factors"] = np.ones(len(saved["log_z"]))


def _group(saved: Part, version: int) -> None:
    _site_model(saved)
    saved["tree_weight"] = 0.0
    if "_members" in saved:
        members = [*saved.pop("_members"), saved.pop("_effort")]
        stacked = {
            _STACKED.get(name, name): np.array([m[name] for m in members]) for name in members[0]
        }
        saved["_densities"] = Part(stacked, ceded=np.zeros_like(stacked["weights"]))


STEPS: dict[str, Step] = {
    "Maxent": _maxent,
    "MaxentReplicates": _replicates,
    "MultiSpeciesMaxent": _group,
}
