#!/bin/sh
# Tries two fixes for one bug, compares them, and brings the winner back. Needs aip and pytest.
set -eu
project=$(mktemp -d)
cd "$project"
trap 'aip clean > /dev/null; rm -rf "$project"' EXIT
show() { printf '\n$ %s\n' "$*"; "$@"; }

printf '__pycache__/\n.pytest_cache/\n*.bak\n' > .aipignore
cat > price.py <<'END'
def cents(dollars):
    return int(dollars * 100)
END
cat > test_price.py <<'END'
from price import cents

def test_19_99():
    assert cents(19.99) == 1999

def test_whole_dollars():
    assert cents(2) == 200
END

show aip init
show aip snapshot -m "Import"
show aip try -m "Fix rounding" --label add-one -- sed -i.bak 's/100)/100) + 1/' price.py
show aip try -m "Fix rounding" --label round -- sed -i.bak 's/int(/round(/' price.py
show aip compare add-one round -j 2 -- pytest -q
show aip choose round --reason "It fixes the bug and breaks nothing"
show aip apply round
show aip history
