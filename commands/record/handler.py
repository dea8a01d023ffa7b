"""Answers the server's requests, with the code that a direct write uses. They are:

    emit      token, actor, type, stream, id, at, data, then a name and content per attachment
    batch     token, actor, input
    hook      token, host, event, payload, LEDGER_AS
    guard     the same. The reply's output is the answer for the host
    judge     the question of a guarded hook that observes by itself, as JSON
    observed  an observation as JSON
    status    no fields; nor has `stop`, which the server's loop answers

A client sends the content of whatever it wants recorded. Only for the server's own user does it
open a path: the working tree and the transcript that a hook's payload names.
"""

import io
import os
import pwd
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError, RefusedError, StoreUnavailableError
from ledger.text import shorten
from ledger.vocabulary.session import STREAM_PREFIX, SessionEnded
from ledger.write.decisions import decides
from ledger.write.drafts import Draft, Receipt, make_draft
from loop_ledger.commands.masking.settings import settings_or_safest
from loop_ledger.commands.record import direct, wire
from loop_ledger.commands.record.hooks.conversation import observe
from loop_ledger.commands.record.hooks.guard import HookOutcome, Judge, guard
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.questions import Question
from loop_ledger.commands.record.hooks.recorder import draft_of, is_repeat
from loop_ledger.commands.record.observations import Observation, decode_observation
from loop_ledger.commands.terminal import console

_is_token = re.compile(rb"0[0-9a-f]{31}").fullmatch


class Access:
    """Who may call the server, and under which names it signs for them.

    The server's own user may use every name. Another may use only those that `--allow` lists.
    """

    def __init__(self, allowances: Iterable[str] = ()) -> None:
        self.own_uid = os.geteuid()
        self.names: dict[int, list[str]] = {}
        for allowance in allowances:
            user, _, listed = allowance.partition("=")
            names = [name.strip() for name in listed.split(",")]
            if not user or not all(names):
                raise InputError(
                    f"cannot read --allow {allowance}. Write it like --allow agent1=alice,runtime."
                )
            uid = _uid_of(user)
            if uid == self.own_uid:
                raise InputError(
                    f"{user} runs this server and can read its keys, so --allow cannot limit it. "
                    "Run the server under a user of its own."
                )
            self.names.setdefault(uid, []).extend(names)

    def admits(self, uid: int) -> bool:
        return uid == self.own_uid or uid in self.names

    def check_names(self, chain: Chain) -> None:
        """Fail at the start, not at an agent's first call, if a listed name has no usable key."""
        for names in self.names.values():
            for name in names:
                chain.keyring.signer(name, chain.reader.trust())

    def check_emit(self, uid: int, name: str, chain: Chain) -> None:
        if uid == self.own_uid:
            return
        if name not in self.names[uid]:
            raise RefusedError(
                f"the server signs for the user {uid} only as {', '.join(self.names[uid])}, "
                f"not as {shorten(name)}. Pass one of those to --as.",
                code="user-not-allowed",
            )
        if _is_runtime(name, chain):  # Or allowing hooks would allow forged gate answers.
            raise RefusedError(
                f"another user gets {name}'s signature only through `ledger hook` and "
                "`ledger run`. Pass an agent's name to --as.",
                code="user-not-allowed",
            )

    def runtime_for(self, uid: int, chain: Chain) -> str:
        if uid == self.own_uid:
            return chain.name_with_role("runtime")
        for name in self.names[uid]:
            if _is_runtime(name, chain):
                return name
        raise RefusedError(
            f"the server has no runtime name for the user {uid}. "
            f"Its owner can add one: `ledger serve --allow {uid}=runtime`.",
            code="user-not-allowed",
        )


def _is_runtime(name: str, chain: Chain) -> bool:
    trust = chain.reader.known_trust
    grants = trust.keys_of(name) or chain.reader.trust().keys_of(name)
    return any(grant.role == "runtime" for grant in grants)


def _uid_of(user: str) -> int:
    if user.isascii() and user.isdigit():
        return int(user)
    try:
        return pwd.getpwnam(user).pw_uid
    except (KeyError, ValueError):
        raise InputError(f"there is no user {user!r}. Pass a login name or a user id.") from None


class Request(msgspec.Struct, gc=False):
    uid: int  # The caller's, as the kernel reports it.
    fields: list[bytes | None]  # The kind, then its fields.
    size: int = 0
    hook_outcome: HookOutcome | None = None  # Once a hook's payload has been observed.

    @classmethod
    def parse(cls, uid: int, message: bytes) -> "Request":
        """Raises ValueError if it is malformed, or if newer code should be the one to write."""
        match wire.unpack(message):
            case [b"status" | b"stop"] as fields:
                return cls(uid, fields)
            case [b"build", bytes(build), *fields] if fields:
                if uid == os.geteuid() and int(build) > wire.BUILD:
                    raise ValueError("it comes from a newer install")
                return cls(uid, fields, len(message))
        raise ValueError("it is of no known kind")

    @property
    def kind(self) -> bytes | None:
        return self.fields[0]


def success(output: bytes = b"", hints: Sequence[str] = ()) -> bytes:
    """Pack the reply to a request that went well."""
    return wire.pack([b"0", b"", output, *map(wire.to_field, hints)])


def refusal(error: Exception, output: bytes = b"") -> bytes:
    """Pack the reply to a request that failed, with the receipts of what it did record."""
    exit_code, message = console.describe_failure(error)
    code = error.code if isinstance(error, LedgerError) else "error"
    return wire.pack([b"%d" % exit_code, code.encode(), output, wire.to_field(message)])


def bad_request(fault: object) -> LedgerError:
    message = f"the server refused the request: {fault}. After an upgrade, restart `ledger serve`."
    return InputError(message, code="bad-request")


class RequestHandler:
    """Answers requests, for one thread at a time. After a fault it opens the store afresh."""

    def __init__(self, folder: str, access: Access, judge: Judge) -> None:
        self.judge = judge
        self._folder = folder
        self._access = access
        self._chain: Chain | None = None
        self._conversations: set[str] = set()  # The streams of those that have not ended.

    @property
    def chain(self) -> Chain:
        if self._chain is None:
            self._chain = direct.open_unattended(self._folder)
            self._chain.is_for_another = True
        return self._chain

    def close(self) -> None:
        chain = self._chain
        self._chain = None
        if chain is not None:
            chain.close()

    def has_all_ended(self, first: str) -> bool:
        """Say whether every conversation is over. The `first` may have ended before we started."""
        if self._conversations:
            return False
        reader = self.chain.reader
        last = reader.entries(reader.stored.seqs_of(first)[-1:])
        return all(entry.header.type == SessionEnded.TYPE for entry in last)

    def observe_ahead(self, request: Request) -> None:
        """Ask git for a hook's request, on any thread, so that `answer` need not wait for it."""
        with suppress(Exception):  # `answer` meets the same error, and reports it.
            request.hook_outcome = self._observe(request)

    def answer(self, requests: Sequence[Request]) -> list[bytes]:
        """Return a reply for each request. Their events are synced in one transaction."""
        steps = [self._prepare(request) for request in requests]
        drafts = [draft for step in steps if isinstance(step, list) for draft in step]
        results = iter(self._commit(drafts) if drafts else ())
        replies = []
        for request, step in zip(requests, steps, strict=True):
            if isinstance(step, bytes):
                replies.append(step)
            else:
                replies.append(_reply_to(request, step, [next(results) for _ in step]))
        return replies

    def _commit(self, drafts: Sequence[Draft]) -> Sequence[Receipt | Exception]:
        """Return one result for each draft. One that is refused does not take the others along."""
        try:
            return self.chain.append(drafts)
        except StoreUnavailableError as error:
            self.close()
            if error.code == "store-moved":
                return self._commit(drafts)
            return [error] * len(drafts)
        except Exception as error:
            if len(drafts) == 1:
                return [error]
            return [self._commit([draft])[0] for draft in drafts]

    def _prepare(self, request: Request) -> list[Draft] | bytes:
        """Return the drafts that a request wants committed, or else its finished reply."""
        try:
            match request.fields:
                case [b"emit", bytes(token), bytes(actor), *rest] if _is_token(token):
                    draft = _emitted(self._signer(request, actor), token.decode(), rest)
                    self._hand_back_decisions(request, [draft])
                    return [draft]
                case [b"batch", bytes(token), bytes(actor), bytes(lines)] if _is_token(token):
                    drafts = direct.read_batch(io.BytesIO(lines), self._signer(request, actor))
                    self._hand_back_decisions(request, drafts)
                    return self._write_batch(drafts, token.decode())
                case [b"hook" | b"guard", *_]:
                    request.hook_outcome = request.hook_outcome or self._observe(request)
                    return self._attested(request, request.hook_outcome.events)
                case [b"judge", bytes(text)]:
                    self._access.runtime_for(request.uid, self.chain)
                    ruling = self.judge.rule(msgspec.json.decode(text, type=Question))
                    return success(msgspec.json.encode(ruling))
                case [b"observed", bytes(text)]:
                    return self._attested(request, [decode_observation(text)])
                case [b"status"]:
                    names = self._access.names.get(request.uid)
                    status = {"pid": os.getpid(), "names": names, "build": wire.BUILD}
                    return success(msgspec.json.encode(status))
            raise bad_request("it is of no known kind")
        except (UnicodeDecodeError, msgspec.DecodeError) as error:
            return refusal(bad_request(error))
        except Exception as error:
            if isinstance(error, StoreUnavailableError):
                self.close()
            return refusal(error)

    def _observe(self, request: Request) -> HookOutcome:
        match request.fields:
            case [_, bytes(token), bytes(host), event, bytes(raw), acting_as] if _is_token(token):
                call = HookCall(
                    _text(host), wire.to_text(event), token.decode(), wire.to_text(acting_as)
                )
                is_own = request.uid == self._access.own_uid
                settings = settings_or_safest(self._folder)
                if request.kind == b"guard" and is_own:
                    return guard(raw, call, settings, self._folder, self.judge.rule)
                return HookOutcome(observe(raw, call, settings, self._folder, may_look=is_own))
        raise bad_request("a field is missing")

    def _signer(self, request: Request, actor: bytes) -> str:
        name = _text(actor)
        self._access.check_emit(request.uid, name, self.chain)
        return name

    def _hand_back_decisions(self, request: Request, drafts: list[Draft]) -> None:
        """Leave a human's decision to the caller, which alone can tell if an agent runs it."""
        if request.uid == self._access.own_uid and any(map(decides, drafts)):
            message = "a human's decision is not sent through the server."
            raise RefusedError(message, code="decision")

    def _write_batch(self, drafts: list[Draft], token: str) -> bytes:
        ours = direct.give_ids(drafts, token)
        output = bytearray()
        try:
            for receipts in self.chain.writer.append_batch(drafts):
                output += direct.receipt_lines(receipts, ours)
        except LedgerError as error:
            return refusal(error, bytes(output))
        return success(bytes(output), direct.spelling_hints(drafts))

    def _attested(self, request: Request, observed: list[Observation]) -> list[Draft]:
        """Make drafts for the runtime to sign, and note which conversations are going on."""
        actor = self._access.runtime_for(request.uid, self.chain)
        for seen in observed:
            if seen.type == SessionEnded.TYPE:
                self._conversations.discard(seen.stream)
            elif seen.stream.startswith(STREAM_PREFIX):
                self._conversations.add(seen.stream)
        settings = settings_or_safest(self._folder)
        return [draft_of(seen, actor, settings) for seen in observed]


def _emitted(actor: str, token: str, fields: list[bytes | None]) -> Draft:
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise bad_request("a field is missing")
    event_type, stream, id, at, data, *attached = fields
    pairs = zip(attached[::2], attached[1::2], strict=True)
    draft = make_draft(
        _text(event_type),
        stream=_text(stream),
        actor=actor,
        data=direct.read_data(io.BytesIO(data or b"")),
        id=wire.to_text(id),
        at=wire.to_text(at),
        attachments=[(_text(name), content or b"") for name, content in pairs],
    )
    draft.id = draft.id or token
    return draft


def _reply_to(request: Request, drafts: list[Draft], results: list[Receipt | Exception]) -> bytes:
    """Pack the reply to a request whose drafts have been through a commit."""
    if request.kind == b"emit":
        [result] = results
        if isinstance(result, Exception):
            return refusal(result)
        return success(direct.receipt_lines([result]), direct.spelling_hints(drafts))
    for result in results:
        if isinstance(result, Exception) and not is_repeat(result):
            return refusal(result)
    return success(request.hook_outcome.answer if request.hook_outcome else b"")


def _text(field: bytes | None) -> str:
    return wire.to_text(field) or ""
