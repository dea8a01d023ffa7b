"""Turns the server's requests into drafts, with the code that a direct write uses.

    emit      token, actor, type, stream, id, at, data, then a name and content per attachment
    batch     token, actor, input
    hook      token, host, event, payload, maybe LEDGER_AS
    guard     the same. The reply's output is the answer for the host
    judge     the question of a guarded hook that observes by itself, as JSON
    observed  an observation as JSON
    status, stop

A client sends the content of whatever it wants recorded. Only for the server's own user does it
open a path: the working tree and the transcript that a hook's payload names.
"""

import io
import os
import pwd
import re
from collections.abc import Iterable, Iterator, Sequence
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
from loop_ledger.commands.record.direct import Committer, read_batch
from loop_ledger.commands.record.hooks.conversation import observe
from loop_ledger.commands.record.hooks.guard import HookOutcome, Judge, guard
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.questions import Question
from loop_ledger.commands.record.hooks.recorder import draft_of, is_repeat
from loop_ledger.commands.record.observations import Observation, decode_observation
from loop_ledger.commands.terminal import console

_is_token = re.compile(rb"0[0-9a-f]{31}").fullmatch


class Request(msgspec.Struct, gc=False):
    uid: int
    fields: list[bytes | None]
    hooked: HookOutcome | None = None

    @classmethod
    def of(cls, uid: int, fields: list[bytes | None]) -> "Request":
        """ValueError if this user has installed newer code, which must be the one that writes."""
        if fields[:1] != [b"build"] or len(fields) < 2:
            return cls(uid, fields)
        if uid == os.geteuid() and int(fields[1] or b"") > wire.BUILD:
            raise ValueError("it comes from a newer install")
        return cls(uid, fields[2:])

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

    def __init__(self, folder: str, access: "Access", judge: Judge | None = None) -> None:
        self.committer = Committer(folder)
        self.judge = judge or Judge(folder, keeps_up=True)
        self.is_told_to_stop = False
        self._access = access
        self._conversations: set[str] = set()

    def has_all_ended(self, first: str) -> bool:
        """The first conversation is looked up, as it may have ended while the server started."""
        if self._conversations:
            return False
        reader = self.committer.chain.reader
        last = reader.entries(reader.stored.seqs_of(first)[-1:])
        return all(entry.header.type == SessionEnded.TYPE for entry in last)

    def observe_ahead(self, request: Request) -> None:
        """Ask git for a hook's request, on any thread, so that `answer` need not wait for it."""
        with suppress(Exception):  # `answer` meets the same error, and reports it.
            request.hooked = self._observe(request)

    def answer(self, requests: Sequence[Request]) -> list[bytes]:
        """A reply for each request. Their events are synced in one transaction."""
        steps = [self._prepare(request) for request in requests]
        drafts = [draft for step in steps if isinstance(step, list) for draft in step]
        outcomes = iter(self.committer.commit(drafts) if drafts else ())
        return [
            step if isinstance(step, bytes) else _conclude(request, step, outcomes)
            for request, step in zip(requests, steps, strict=True)
        ]

    def _prepare(self, request: Request) -> list[Draft] | bytes:
        """The drafts to commit, or else the reply."""
        try:
            match request.fields:
                case [b"emit", bytes(token), bytes(actor), *rest] if _is_token(token):
                    draft = self._emit(self._signer(request, actor), token.decode(), rest)
                    self._hand_back_decisions(request, [draft])
                    return [draft]
                case [b"batch", bytes(token), bytes(actor), bytes(lines)] if _is_token(token):
                    drafts = read_batch(io.BytesIO(lines), self._signer(request, actor))
                    self._hand_back_decisions(request, drafts)
                    return self._batch(drafts, token.decode())
                case [b"hook" | b"guard", *_]:
                    request.hooked = request.hooked or self._observe(request)
                    return self._attested(request, request.hooked.events)
                case [b"judge", bytes(text)]:
                    self._access.runtime_for(request.uid, self.committer.chain)
                    ruling = self.judge.rule(msgspec.json.decode(text, type=Question))
                    return reply(msgspec.json.encode(ruling))
                case [b"observed", bytes(text)]:
                    return self._attested(request, [decode_observation(text)])
                case [b"status"]:
                    names = self._access.names.get(request.uid)
                    status = {"pid": os.getpid(), "names": names, "build": wire.BUILD}
                    return reply(msgspec.json.encode(status))
                case [b"stop"]:
                    return self._stop(request)
            raise bad_request("it is of no known kind")
        except (UnicodeDecodeError, msgspec.DecodeError) as error:
            return refusal(bad_request(error))
        except Exception as error:
            if isinstance(error, StoreUnavailableError):
                self.committer.close()
            return refusal(error)

    def _observe(self, request: Request) -> HookOutcome:
        match request.fields:
            case [_, bytes(token), bytes(host), event, bytes(raw), *rest] if _is_token(token):
                acting_as = wire.to_text(rest[0]) if rest else None
                source = HookCall(_text(host), wire.to_text(event), token.decode(), acting_as)
                folder, is_own = self.committer.folder, request.uid == self._access.own_uid
                settings = settings_or_safest(folder)
                if request.kind == b"guard" and is_own:
                    return guard(raw, source, settings, folder, self.judge.rule)
                return HookOutcome(observe(raw, source, settings, folder, may_look=is_own))
        raise bad_request("a field is missing")

    def _signer(self, request: Request, actor: bytes) -> str:
        self._access.check_emit(request.uid, name := _text(actor), self.committer.chain)
        return name

    def _emit(self, actor: str, token: str, fields: list[bytes | None]) -> Draft:
        if len(fields) < 5 or len(fields) % 2 == 0:
            raise bad_request("a field is missing")
        event_type, stream, id, at = map(wire.to_text, fields[:4])
        pairs = zip(fields[5::2], fields[6::2], strict=True)
        files = [(_text(name), content or b"") for name, content in pairs]
        data = direct.read_data(io.BytesIO(fields[4] or b""))
        draft = make_draft(
            event_type or "",
            stream=stream or "",
            actor=actor,
            data=data,
            id=id,
            at=at,
            attachments=files,
        )
        draft.id = draft.id or token
        return draft

    def _hand_back_decisions(self, request: Request, drafts: list[Draft]) -> None:
        """Only the caller's own process can tell whether it runs under an agent."""
        if request.uid == self._access.own_uid and any(map(decides, drafts)):
            raise RefusedError(
                "a human's decision is not sent through the server.", code="decision"
            )

    def _batch(self, drafts: list[Draft], token: str) -> bytes:
        ours, output = direct.give_ids(drafts, token), bytearray()
        try:
            for receipts in self.committer.chain.writer.append_batch(drafts):
                output += direct.receipt_lines(receipts, ours)
        except LedgerError as error:
            return refusal(error, bytes(output))
        return reply(bytes(output), direct.spelling_hints(drafts))

    def _attested(self, request: Request, observed: list[Observation]) -> list[Draft]:
        actor = self._access.runtime_for(request.uid, self.committer.chain)
        for seen in observed:
            if seen.type == SessionEnded.TYPE:
                self._conversations.discard(seen.stream)
            elif seen.stream.startswith(STREAM_PREFIX):
                self._conversations.add(seen.stream)
        settings = settings_or_safest(self.committer.folder)
        return [draft_of(seen, actor, settings) for seen in observed]

    def _stop(self, request: Request) -> bytes:
        if request.uid != self._access.own_uid:
            raise RefusedError("only the server's own user may stop it. Ask that user.")
        self.is_told_to_stop = True
        return reply()


def _conclude(
    request: Request, drafts: list[Draft], outcomes: Iterator[Receipt | Exception]
) -> bytes:
    own, is_emit = [next(outcomes) for _ in drafts], request.kind == b"emit"
    for outcome in own:
        if isinstance(outcome, Exception) and (is_emit or not is_repeat(outcome)):
            return refusal(outcome)
    if is_emit and isinstance(own[0], Receipt):
        return reply(direct.receipt_lines([own[0]]), direct.spelling_hints(drafts))
    return reply(request.hooked.answer if request.hooked else b"")


def _text(field: bytes | None) -> str:
    return wire.to_text(field) or ""


class Access:
    """The server's own user may use every name. Another may use only those listed for it."""

    def __init__(self, allowances: Iterable[str] = ()) -> None:
        self.own_uid = os.geteuid()
        self.names: dict[int, list[str]] = {}
        for allowance in allowances:
            user, _, listed = allowance.partition("=")
            if not user or not all(names := [name.strip() for name in listed.split(",")]):
                raise InputError(
                    f"cannot read --allow {allowance}. Write it like --allow agent1=alice,runtime."
                )
            if (uid := _uid_of(user)) == self.own_uid:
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
