"""Keeps the environment of a command in a copy from leading back to the source workspace."""
