"""The parts of a file by which a program's output would give it away."""

import re

from aip.core.secrets.redaction import is_secret

LARGEST_FILE = 64 << 10
_SHORTEST = 16
"""A shorter text could be there by chance."""
_SETTING = (
    rb"""([\w.-]{1,100})["']?(?:[ \t]*[=:]|(?<=password)[ \t])[ \t]*"""
    rb"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,;]*))"""
)


def of_file(content: bytes) -> set[bytes]:
    """Its lines, and the values that they set: long ones but for paths, and those named like
    secrets."""
    found = {line.strip() for line in [content, *content.splitlines()]}
    found = {text for text in found if len(text) >= _SHORTEST}
    for name, *spellings in re.findall(_SETTING, content):
        value = b"".join(spellings)
        is_long = len(value) >= _SHORTEST and not value.startswith(b"/")
        if is_long or is_secret(name.decode(), value.decode(errors="replace")):
            found.add(value)
    return found
