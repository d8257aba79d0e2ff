"""Accuracy on real data: `python -m bench.accuracy.AREA DATA_FOLDER`."""
