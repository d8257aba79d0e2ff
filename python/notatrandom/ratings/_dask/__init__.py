"""Ratings on Dask workers."""
