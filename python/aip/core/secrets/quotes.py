"""The parts of a file by which a program's output would give it away."""

from aip.core.secrets.redaction import dotenv_variables, is_secret

_SHORTEST = 16
"""A shorter text could be there by chance."""
LARGEST_FILE = 64 << 10
_AROUND_VALUES = b" \t\"',;"


def of_file(content: bytes) -> set[bytes]:
    """Its lines, the values that they set, and those of variables that are named like secrets."""
    lines = [line.strip() for line in content.splitlines()]
    values = [
        line.partition(sign)[2].strip(_AROUND_VALUES) for line in lines for sign in (b"=", b":")
    ]
    found = {text for text in [content.strip(), *lines, *values] if len(text) >= _SHORTEST}
    variables = dotenv_variables(content.decode(errors="replace")).items()
    return found | {value.encode() for name, value in variables if is_secret(name, value)}
