"""The things that every agent does, and the events of the ledger's own housekeeping."""

from typing import Final

import msgspec

from ledger.vocabulary.base import HUMANS, Amount, Digest, Payload, Text

RULES_STREAM: Final = "ledger/rules"

SECRETS_STREAM: Final = "ledger/secrets"


class RunIdentity(msgspec.Struct, omit_defaults=True, gc=False):
    """The run that a self-review event says it belongs to."""

    run_id: str | None = None
    okr_id: str | None = None
    intent_thread_uuid: str | None = None
    phase: str | None = None


class SkillCall(Payload):
    TYPE = "skill.call"
    MISTAKEN_FOR = ("skill",)

    skill: Text
    ok: bool | None = None
    duration_ms: Amount | None = None
    reason: str | None = None
    model: str | None = None
    cost_usd: Amount | None = None


class MessageSent(Payload):
    TYPE = "message.sent"
    MISTAKEN_FOR = ("message", "message.send")

    to: Text | list[Text]
    subject: str | None = None
    body: str | None = None
    kind: str | None = None
    reply_to: str | None = None


class VerdictGiven(Payload):
    TYPE = "verdict.given"
    MISTAKEN_FOR = ("verdict",)

    verdict: Text
    subject: str | None = None
    summary: str | None = None
    score: float | None = None


class ArchivedFile(msgspec.Struct, omit_defaults=True, gc=False):
    path: Text
    sha256: Digest | None = None


class ArchiveStored(Payload):
    TYPE = "archive.stored"
    MISTAKEN_FOR = ("archive", "archive.created")

    path: Text
    sha256: Digest | None = None
    files: list[ArchivedFile] = []
    reason: str | None = None


class SourceChanged(Payload):
    TYPE = "import.changed"
    ROLES = frozenset({"importer"})

    format: Text
    source: Text
    change: Text  # altered, cut-short or key-changed
    detail: str = ""
    sha256: str | None = None


class ProblemWaived(Payload):
    TYPE = "problem.waived"
    ROLES = HUMANS

    rule: Text
    reason: Text
    seq: int | None = None
    through: int | None = None  # With it, the waiver covers every entry from `seq` to this one.
    head: str | None = None  # With it, the waiver accepts a failed or unmet check for this commit.


class RulesAdopted(Payload):
    TYPE = "rules.adopted"
    ROLES = HUMANS

    text: str  # The whole rules file.
    name: str | None = None


class CallAllowed(Payload):
    """Lets the guard pass, once, a call that it denied. It stands in the stream of the rules."""

    TYPE = "call.allowed"
    ROLES = HUMANS

    entry: int  # The denial.
    call_digest: Digest
    rules: list[str]
    reason: Text


class SecretAllowed(Payload):
    """Lets `ledger push` send entries that look as if they hold a secret."""

    TYPE = "secret.allowed"
    ROLES = HUMANS

    entries: list[int]
    reason: Text
