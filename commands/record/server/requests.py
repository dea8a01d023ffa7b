"""Turns the server's requests into drafts, with the code that a direct write uses.

    emit      token, actor, type, stream, id, at, data, then a name and content per attachment
    batch     token, actor, input
    hook      token, host, event, payload
    observed  an observation as JSON
    status, stop

No field is ever a path: a client sends the content of whatever it wants recorded.
"""

import io
import os
import re
from collections.abc import Sequence

import msgspec

from ledger.errors import InputError, LedgerError, RefusedError, StoreUnavailableError
from ledger.write.drafts import Draft, Receipt
from loop_ledger.commands.record.client import wire
from loop_ledger.commands.record.emit import direct
from loop_ledger.commands.record.emit.arguments import EmitArguments
from loop_ledger.commands.record.emit.batch import read_batch
from loop_ledger.commands.record.emit.committing import Committer
from loop_ledger.commands.record.hooks import observations, payloads
from loop_ledger.commands.record.hooks.settings import settings_or_safest
from loop_ledger.commands.record.server.access import Access
from loop_ledger.commands.terminal import console

_is_token = re.compile(rb"0[0-9a-f]{31}").fullmatch


class Request(msgspec.Struct, gc=False):
    uid: int
    fields: list[bytes | None]

    @property
    def kind(self) -> bytes | None:
        return self.fields[0] if self.fields else None


def bad_request(fault: object) -> LedgerError:
    message = f"the server refused the request: {fault}. After an upgrade, restart `ledger serve`."
    return InputError(message, code="bad-request")


def reply(output: bytes = b"", hints: Sequence[str] = ()) -> bytes:
    return wire.pack([b"0", b"", output, *map(wire.to_field, hints)])


def refusal(error: Exception, output: bytes = b"") -> bytes:
    exit_code, message = console.describe_failure(error)
    code = error.code if isinstance(error, LedgerError) else "error"
    return wire.pack([b"%d" % exit_code, code.encode(), output, wire.to_field(message)])


class Desk:
    """Answers requests. For one thread at a time."""

    def __init__(self, folder: str, access: Access) -> None:
        self.committer = Committer(folder)
        self.is_told_to_stop = False
        self._access = access

    def answer(self, requests: Sequence[Request]) -> list[bytes]:
        """A reply for each request. Their events are synced in one transaction."""
        steps = [self._prepare(request) for request in requests]
        drafts = [step for step in steps if isinstance(step, Draft)]
        outcomes = iter(self.committer.commit(drafts) if drafts else ())
        return [
            _conclude(request, step, next(outcomes)) if isinstance(step, Draft) else step
            for request, step in zip(requests, steps, strict=True)
        ]

    def _prepare(self, request: Request) -> Draft | bytes:
        """The draft to commit, or else the reply."""
        try:
            match request.fields:
                case [b"emit", bytes(token), bytes(actor), *rest] if _is_token(token):
                    return self._emit(self._signer(request, actor), token.decode(), rest)
                case [b"batch", bytes(token), bytes(actor), bytes(lines)] if _is_token(token):
                    return self._batch(self._signer(request, actor), token.decode(), lines)
                case [b"hook", bytes(token), bytes(host), event, bytes(raw)] if _is_token(token):
                    source = payloads.Source(_text(host), wire.to_text(event), token.decode())
                    settings = settings_or_safest(self.committer.folder)
                    return self._attested(request, payloads.observe(raw, source, settings))
                case [b"observed", bytes(text)]:
                    return self._attested(request, observations.decode(text))
                case [b"status"]:
                    names = self._access.names.get(request.uid)
                    return reply(msgspec.json.encode({"pid": os.getpid(), "names": names}))
                case [b"stop"]:
                    return self._stop(request)
            raise bad_request("it is of no known kind")
        except (UnicodeDecodeError, msgspec.DecodeError) as error:
            return refusal(bad_request(error))
        except Exception as error:
            if isinstance(error, StoreUnavailableError):
                self.committer.close()
            return refusal(error)

    def _signer(self, request: Request, actor: bytes) -> str:
        self._access.check_emit(request.uid, name := _text(actor), self.committer.chain)
        return name

    def _emit(self, actor: str, token: str, fields: list[bytes | None]) -> Draft:
        if len(fields) < 5 or len(fields) % 2 == 0:
            raise bad_request("a field is missing")
        given = EmitArguments()
        given.type, given.stream, given.id, given.at = map(wire.to_text, fields[:4])
        pairs = zip(fields[5::2], fields[6::2], strict=True)
        files = [(_text(name), content or b"") for name, content in pairs]
        draft = direct.single_draft(given, actor, io.BytesIO(fields[4] or b""), files)
        draft.id = draft.id or token
        return draft

    def _batch(self, actor: str, token: str, lines: bytes) -> bytes:
        drafts = read_batch(io.BytesIO(lines), actor)
        ours, output = direct.give_ids(drafts, token), bytearray()
        try:
            for receipts in self.committer.chain.writer.append_batch(drafts):
                output += direct.receipt_lines(receipts, ours)
        except LedgerError as error:
            return refusal(error, bytes(output))
        return reply(bytes(output), direct.spelling_hints(drafts))

    def _attested(self, request: Request, observation: observations.Observation) -> Draft:
        actor = self._access.runtime_for(request.uid, self.committer.chain)
        return observations.draft_of(observation, actor, settings_or_safest(self.committer.folder))

    def _stop(self, request: Request) -> bytes:
        if request.uid != self._access.own_uid:
            raise RefusedError("only the server's own user may stop it. Ask that user.")
        self.is_told_to_stop = True
        return reply()


def _conclude(request: Request, draft: Draft, outcome: Receipt | Exception) -> bytes:
    is_emit = request.kind == b"emit"
    if isinstance(outcome, Exception):
        return reply() if not is_emit and observations.is_repeat(outcome) else refusal(outcome)
    if is_emit:
        return reply(direct.receipt_lines([outcome]), direct.spelling_hints([draft]))
    return reply()


def _text(field: bytes | None) -> str:
    return wire.to_text(field) or ""
