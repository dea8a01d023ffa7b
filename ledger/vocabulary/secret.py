"""What a human lets `ledger push` send, though it looks like a secret."""

from typing import Final

from ledger.vocabulary.base import HUMANS, Payload, Text

SECRETS_STREAM: Final = "ledger/secrets"


class SecretAllowed(Payload):
    TYPE = "secret.allowed"
    ROLES = HUMANS

    entries: list[int]
    reason: Text
