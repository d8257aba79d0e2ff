"""Models of incomplete tables, and imputation."""
