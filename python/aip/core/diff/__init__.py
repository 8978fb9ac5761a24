"""Differences between the contents of files."""
