"""`FactorMixture`, `LatentClass` and `HeckmanRegression`."""

from .step import Step, mixture_parameters

STEPS: dict[str, Step] = {"LatentClass": mixture_parameters}
