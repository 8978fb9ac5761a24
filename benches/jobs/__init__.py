"""The jobs that are measured. They run in this order, after the first snapshot."""

from jobs import agents, copying, forgetting, growth, reading, recording, upkeep, with_git

FIRST = recording.first
DEFAULT = [
    # First, while every store holds the same one snapshot.
    reading.verify,
    recording.status,
    recording.edits,
    recording.watched,
    agents.turns,
    agents.bisect,
    copying.materialize,
    copying.loop,
    reading.inspect,
    reading.annotate,
    recording.churn,
    recording.rules,
    upkeep.startup,
    upkeep.maintain,
    forgetting.forget,
    with_git.branches,
]
_ON_REQUEST = [
    recording.scale,
    recording.cold,
    copying.build,
    upkeep.transfer,
    reading.history,
    growth.growth,
]
JOBS = {job.__name__: job for job in [*DEFAULT, *_ON_REQUEST]}
