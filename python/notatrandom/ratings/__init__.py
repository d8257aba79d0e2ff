"""Rating data, the rating models, and their evaluation."""
