"""Statistical models that several areas share."""
