"""Rival states, and a comparison of them in a few words."""


def rivals(project, base, **candidates):
    """Records `base`, and each candidate's files under its label. The workspace has the base."""
    start = project.commit(base, label="base")
    for label, files in candidates.items():
        project.sibling(start, files, label=label)
    return list(candidates)


def compare(project, states, script, copy=None, **options):
    """The rows by label."""
    found = project.repo.compare(["sh", "-c", script], states=states, copy=copy, **options)
    return {row.labels[0]: row for row in [found.base, *found.candidates] if row}


def results(project, states, script, copy=None, **options):
    """Each candidate's result, or its reason if that is unknown."""
    rows = compare(project, states, script, copy, **options)
    return [rows[s].reason if rows[s].result == "unknown" else rows[s].result for s in states]
