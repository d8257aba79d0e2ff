"""Who rates what: a low-rank linear score for each pair, calibrated to a probability."""

from ._factors import ResponseFactors, fit_responses, fit_responses_in_parts

__all__ = ["ResponseFactors", "fit_responses", "fit_responses_in_parts"]
