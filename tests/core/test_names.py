import pytest

from aip.core import names
from projects import refused


@pytest.mark.parametrize("label", ["", "HEAD", "a b", "a~1", "-x", "a\x1b", "f" * 64, "x" * 201])
def test_labels_that_could_not_be_used(label):
    with refused("invalid-argument", "label"):
        names.check_label(label)
