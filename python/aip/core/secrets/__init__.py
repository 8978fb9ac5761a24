"""Recognizes secrets, in output and in files."""
