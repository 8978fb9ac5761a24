"""`drop`, `gc` and `purge`: the only code that deletes what was recorded."""
