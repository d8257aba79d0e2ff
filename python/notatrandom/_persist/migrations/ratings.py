"""The mixtures, the RBM, the ensemble, and the tilt of every rating model."""

from ..state import Part
from .step import Step, mixture_parameters


def _rbm(saved: Part, version: int) -> None:
    if version == 1 and "_parameters" in saved:
        saved["_parameters"] = Part(saved["_parameters"])


def _atoms(saved: Part, version: int) -> None:
    saved.setdefault("members_mix", False)


def _ensemble(saved: Part, version: int) -> None:
    if version == 1:
        saved.update(_lent_tilt=None, _user_features=None, _item_features=None)


STEPS: dict[str, Step] = {
    "MultinomialMixture": mixture_parameters,
    "ConditionalRBM": _rbm,
    "DirichletAtoms": _atoms,
    "RatingEnsemble": _ensemble,
}
