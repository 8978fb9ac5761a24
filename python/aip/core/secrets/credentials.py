"""Recognizes recorded files that look like credentials."""

import re

from aip.core.secrets.redaction import PRIVATE_KEY

CONTENT_BYTES = 1 << 20
"""Larger files are judged by their names alone."""

_BY_NAME = re.compile(
    r"""(?ix) (^|/) (
        \.env (\.(?!(.*\.)?(example|sample|template|dist|defaults)$)[^/]+)? | [^/]+\.env
        | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | [^/]+\.(p12|pfx|jks|keystore|ppk)
        | [._]netrc | \.pgpass | \.pypirc | \.git-credentials | \.htpasswd | \.aws/credentials
    ) \Z"""
)
_TOKEN_FILES = re.compile(r"(^|/)(\.npmrc|\.envrc|\.docker/config\.json|\.kube/config)\Z")
_TOKEN = rb"(?i)(auth|token|secret|password|key)[\w-]{0,40}\"? ?[=:] ?\"?[^\s$\"{]{8}"
# The header alone is also found in programs that parse keys; a key has a body.
_KEY = PRIVATE_KEY + rb"[\s\S]{0,200}?[A-Za-z0-9+/]{40}"


def suspicion(path: str, content: bytes) -> str | None:
    """Why a file looks like a credential, if it does."""
    if b"PRIVATE KEY" in content and re.search(_KEY, content):
        return "it holds a private key"
    if _BY_NAME.search(path):
        return "it is named like a file of secrets"
    if _TOKEN_FILES.search(path) and re.search(_TOKEN, content):
        return "it holds a token"
    return None
