"""The text that several commands print."""
