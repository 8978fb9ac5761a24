"""One file for each command or group. `app` loads it when it is typed."""
