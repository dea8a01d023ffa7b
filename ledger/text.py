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


def one_line(text: str) -> str:
    return " ".join(text.split())


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def first_few(names: list[str], most: int, total: int | None = None) -> str:
    """Join the first names, and count the rest. `total` is for a list that was already cut."""
    more = (total or len(names)) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def storable(text: str) -> str:
    """Replace lone surrogates, which data cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
