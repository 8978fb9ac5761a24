"""The commands that run something in a state, one to a file."""
