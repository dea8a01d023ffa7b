"""These events record what any agent does, and the decisions that a human signs."""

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
    """A skill ran.

    From `ledger run` it also has `command`, `exit_code` or `signal`, and the `size` and `sha256` of
    `stdin`, `stdout` and `stderr`, with `person`, `repo`, `branch` and `git` as in a session. From
    a hook it has a tool call's fields, or `typed` and `text` if a person typed it.
    """

    TYPE = "skill.call"
    MISTAKEN_FOR = ("skill",)

    skill: Text
    ok: bool | None = None
    duration_ms: Amount | None = None
    reason: str | None = None  # Why it failed.
    model: str | None = None
    cost_usd: Amount | None = None


class MessageSent(Payload):
    """A message to one name, or to a list of names."""

    TYPE = "message.sent"
    MISTAKEN_FOR = ("message", "message.send")

    to: Text | list[Text]
    subject: str | None = None
    body: str | None = None
    kind: str | None = None
    reply_to: str | None = None


class VerdictGiven(Payload):
    """A judgement outside the three workflows."""

    TYPE = "verdict.given"
    MISTAKEN_FOR = ("verdict",)

    verdict: Text  # Any word.
    subject: str | None = None
    summary: str | None = None
    score: float | None = None


class ArchivedFile(msgspec.Struct, omit_defaults=True, gc=False):
    """One file of an archive."""

    path: Text
    sha256: Digest | None = None


class ArchiveStored(Payload):
    """Work was archived.

    A review loop reads it by `sha256` and a further field, `message_id`. With a field `cycle`, it
    is that cycle's archive.
    """

    TYPE = "archive.stored"
    MISTAKEN_FOR = ("archive", "archive.created")

    path: Text
    sha256: Digest | None = None
    files: list[ArchivedFile] = []
    reason: str | None = None


class SourceChanged(Payload):
    """A source differs from what an earlier import read."""

    TYPE = "import.changed"
    ROLES = frozenset({"importer"})

    format: Text
    source: Text
    change: Text  # `altered`, `cut-short` or `key-changed`.
    detail: str = ""
    sha256: str | None = None


class ProblemWaived(Payload):
    """A human accepts a problem of the same stream.

    A waiver for the stream `ledger` goes in `ledger/waivers`.
    """

    TYPE = "problem.waived"
    ROLES = HUMANS

    rule: Text
    reason: Text
    seq: int | None = None  # The entry that raised the problem.
    through: int | None = None  # With it, the waiver covers every entry from `seq` to this one.
    head: str | None = None  # With it, the waiver accepts a failed or unmet check for this commit.


class RulesAdopted(Payload):
    """A human adopts a rules file. It counts only in the stream `ledger/rules`."""

    TYPE = "rules.adopted"
    ROLES = HUMANS

    text: str  # The whole rules file.
    name: str | None = None


class CallAllowed(Payload):
    """A human lets the guard pass, once, a call that it denied. It goes in `ledger/rules`."""

    TYPE = "call.allowed"
    ROLES = HUMANS

    entry: int  # The seq of the denial.
    call_digest: Digest
    rules: list[str]
    reason: Text


class SecretAllowed(Payload):
    """A human lets `ledger push` send entries that seem to hold a secret.

    It goes in the stream `ledger/secrets`.
    """

    TYPE = "secret.allowed"
    ROLES = HUMANS

    entries: list[int]
    reason: Text
