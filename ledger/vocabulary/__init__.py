"""The typed events. Commands, importers and plain `emit` all write these."""

from functools import cache, lru_cache
from importlib import import_module
from pkgutil import iter_modules

from ledger.vocabulary.base import Payload

# A type is defined in `common`, or in the module named after its first word. Those are loaded on
# demand, to keep `emit` quick.
_MODULES = frozenset(module.name for module in iter_modules(__path__))


@lru_cache(maxsize=4096)
def payload_of(event_type: str) -> type[Payload] | None:
    """The struct that describes a known type's data, or None for a team's own type."""
    first_word = event_type.partition(".")[0]
    return _defined_in(first_word if first_word in _MODULES else "common").get(event_type)


def all_payloads() -> dict[str, type[Payload]]:
    return {name: payload for m in sorted(_MODULES) for name, payload in _defined_in(m).items()}


@lru_cache(maxsize=4096)
def may_write(role: str, event_type: str) -> bool:
    payload = payload_of(event_type)
    return payload is None or role in payload.ROLES


@lru_cache(maxsize=4096)
def likely_meant(event_type: str) -> str | None:
    """The known type that an unknown one looks like a misspelling of."""
    if payload_of(event_type):
        return None
    from difflib import get_close_matches

    spellings = {
        spelling: name
        for name, payload in all_payloads().items()
        for spelling in (name, *payload.MISTAKEN_FOR)
    }
    close = get_close_matches(event_type, spellings, n=1, cutoff=0.85)
    return spellings[close[0]] if close else None


@cache
def _defined_in(module: str) -> dict[str, type[Payload]]:
    members = vars(import_module(f"{__name__}.{module}")).values()
    return {
        member.TYPE: member
        for member in members
        if isinstance(member, type) and issubclass(member, Payload) and hasattr(member, "TYPE")
    }
