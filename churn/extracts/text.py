"""When two spellings mean the same thing."""

import unicodedata


def fold(text: str) -> str:
    """Return the key under which headers and categories match, whatever their case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
