import pytest

from aip.core import paths
from aip.core.judge.includes import Includes

FILES = {
    "a/main.c": '#include "util.h"\n#  include <lib/api.h>\n#include "../lib/inner.c"',
    "a/util.h": '#include "util.h"',
    "b/tool.c": '#include "util.h"',
    "other/util.h": "",
    "include/lib/api.h": '#include "detail.h"\n#include "body.inl"',
    "include/lib/body.inl": "",
    "include/lib/detail.h": "",
    "other/api.h": "",
    "lib/inner.c": "",
}


@pytest.mark.parametrize(
    ("target", "reached_from"),
    [
        ("a/main.c", ["main.c"]),
        ("lib/inner.c", ["main.c"]),
        ("include/lib/detail.h", ["main.c"]),
        ("include/lib/body.inl", ["main.c"]),
        ("a/util.h", ["main.c", "tool.c"]),
        ("other/util.h", ["tool.c"]),
        ("other/api.h", []),
        ("new/tool.c", ["tool.c"]),
    ],
)
def test_what_leads_to_a_file(target, reached_from):
    directories = [(directory, [name]) for directory, name in map(paths.split, FILES)]
    includes = Includes([target], directories, lambda path: FILES.get(path, ""))
    assert [n for n in ("main.c", "tool.c") if includes.lead_to_target([n])] == reached_from
