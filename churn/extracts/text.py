"""When two spellings mean the same thing."""

import unicodedata


def fold(text: str) -> str:
    """Return the key under which headers and categories match, whatever their case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def quoted(name: str) -> str:
    """Return a name as a TOML string, short and with no control codes, for use in a message."""
    short = name if len(name) <= 200 else name[:200] + "..."
    escaped = short.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + '"'
