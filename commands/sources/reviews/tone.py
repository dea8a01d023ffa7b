"""Whether a passage that has no rating finds fault, or says that all is well."""

from loop_ledger.commands.sources.reviews.scale import pattern

_FAULT = pattern(
    r"\b(?:should|consider|instead of|suggest\w*+|recommend\w*+|needs? to|please|missing|lacks?"
    r"|silently|unused|dead code|incorrect\w*+|wrong|broken|crash\w*+|leak\w*+|race|deadlock\w*+"
    r"|risk|expensive|duplicat\w++|hard-?coded|misleading|confusing|inconsistent|fragile|swallow\w++"
    r"|unbounded|unchecked|unvalidated|vulnerab\w++|injection|never|(?:does|is|are|do)(?: not|n't)"
    r"|(?:will|would|can|could|may) (?!be\b)\w++|fix(?=\W{0,2}:))\b|[\u26a0\u274c]"
).findall
_WELL = pattern(
    r"\b(?:(?<!not )(?:correct|consistent|fine|safe|sound)|correctly|properly|verified|confirm\w++"
    r"|matches|preserved|unchanged|as (?:expected|intended|specified)|good|clean|well|excellent"
    r"|solid|now|added|pass(?:es|ed)?|no (?:issues?|regressions?|concerns?))\b|[\u2705\u2713]"
).findall


def only_confirms(text: str) -> bool:
    return len(_WELL(text)) > 0 and not _FAULT(text)


def balance(text: str) -> int:
    """Above 0 if it mostly finds fault, and below if it mostly confirms."""
    return len(_FAULT(text)) - len(_WELL(text))
