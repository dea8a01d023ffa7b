"""A team's own rules."""

from typing import Final

from ledger.vocabulary.base import HUMANS, Payload

RULES_STREAM: Final = "ledger/rules"


class RulesAdopted(Payload):
    TYPE = "rules.adopted"
    ROLES = HUMANS

    text: str  # The whole rules file.
    name: str | None = None
