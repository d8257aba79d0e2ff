"""Scripts that measure the package. Run them from the repository root with `python -m`."""
