"""Recorded text, made safe to show on a terminal."""


def printable(text: str) -> str:
    """Spell out control, bidirectional and other invisible characters, line feeds included."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def storable(text: str) -> str:
    """Replace lone surrogates, which data cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
