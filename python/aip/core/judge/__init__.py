"""From runs and test reports to verdicts."""
