"""Names that keep tests apart on shared servers."""

import secrets


def unique(prefix):
    return f"{prefix}_{secrets.token_hex(5)}"
