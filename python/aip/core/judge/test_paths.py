"""Which paths are tests, by each language's conventions."""

import re

_TEST_PATH = re.compile(
    r"(^|/)(tests?|testing|specs?|__tests__|__mocks__|__snapshots__|testdata|fixtures|e2e)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py|[^/]*[_.-](test|tests|spec)\.\w+)$"
    r"|(^|/)\w+(Test|Tests|IT|Spec)\.(java|kt|scala|cs|swift|php)$"
)


def is_test_path(path: str) -> bool:
    return bool(_TEST_PATH.search(path))
