"""The real-data tasks, read from a folder that the user names."""
