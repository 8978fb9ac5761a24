"""Exchanges objects with a directory or a bucket."""
