"""The kinds of ID. Each is 64 hex digits, and a plain `str` at run time."""

from typing import NewType

ObjectId = NewType("ObjectId", str)
"""Of any kind, or of one that only a field beside it tells, as in an entry of a tree."""

ArtifactId = NewType("ArtifactId", ObjectId)
TreeId = NewType("TreeId", ObjectId)
IntentId = NewType("IntentId", ObjectId)
OperationId = NewType("OperationId", ObjectId)
StateId = NewType("StateId", ObjectId)
EvidenceId = NewType("EvidenceId", ObjectId)
DecisionId = NewType("DecisionId", ObjectId)
JudgementId = NewType("JudgementId", ObjectId)
