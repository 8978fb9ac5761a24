import pytest

from aip.core.judge.products import bundled_sources, sources_named_in


@pytest.mark.parametrize(
    ("script", "source_map", "parts"),
    [
        ("// src/a.ts\nvar a;\n  // ../lib/b.tsx\n", "", ["src/a.ts", "lib/b.tsx"]),
        ('/***/ "./src/a.ts":\n;// ./src/b.mts', "", ["src/a.ts", "src/b.mts"]),
        ("var a", '{"sources":["../src/a.ts","webpack://app/./b.ts"]}', ["src/a.ts", "b.ts"]),
        ('import "./a.ts"', '{"sources":["../src/b.ts"],"sourcesContent":["a.ts"]}', []),
    ],
)
def test_the_parts_of_a_bundle(script, source_map, parts):
    assert bundled_sources(script, source_map) == parts


def test_the_parts_of_generated_source():
    text = '#include <sys/types.h>\n#include "/src/a.cpp"\n/* Begin file b.c */ x.size = 1.5;'
    assert sources_named_in(text) == {"a.cpp", "b.c"}
