"""Directories of files: observing them, and writing states into them."""
