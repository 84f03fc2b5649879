"""Makes text from a peer safe to show."""


def printable(text: str, limit: int = 1000) -> str:
    """Return `text` as one line of bounded length, with control characters spelt out."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:limit])
    return shown + "..." if len(text) > limit else shown
