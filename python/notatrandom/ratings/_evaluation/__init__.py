"""Functions that score and compare rating models, or answer questions about selection."""
