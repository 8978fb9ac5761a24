"""Starts commands, and turns their runs into evidence."""
