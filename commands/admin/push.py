"""`ledger push`: puts a view of this ledger on one ref of a git remote."""

import getpass
import os
import re
from contextlib import suppress
from typing import Final

import msgspec

from ledger.chain import Chain
from ledger.errors import BrokenChainError, ConflictError, InputError
from ledger.evidence.policy import Policy, read_policy
from ledger.evidence.views import (
    MANIFEST,
    Manifest,
    briefs_in,
    digest_of,
    manifest_in,
    open_manifest,
    sign_manifest,
)
from ledger.files.atomic import write_whole
from ledger.format.entry import is_name
from ledger.format.times import now
from ledger.format.trust import Trust
from ledger.text import storable
from loop_ledger.commands.admin.evidence import take_checkpoint
from loop_ledger.commands.admin.push_outbox import Outbox, open_outbox
from loop_ledger.commands.admin.push_view import Outgoing
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.git.transport import CommitFiles, Remote, find_remote, is_ref, setting
from loop_ledger.queries.remote.roster import Member, default_ref
from loop_ledger.queries.sharing import LastPush, last_push, state_path

_ATTEMPTS: Final = 5


class Pushed(msgspec.Struct):
    remote: str
    member: Member
    size: int
    new: int
    withheld: int
    was_sent: bool  # False if the remote had it all.
    history_replaced: bool
    warnings: list[str]


class _Earlier(msgspec.Struct):
    """What the remote holds."""

    manifest: Manifest
    signed: bytes
    briefs: list[bytes]  # None are kept from a view that was altered.


def push(name: str | None, *, with_sessions: bool, policy: Policy | None) -> Pushed:
    """Pushes a view. The ref moves in one step and the ledger is only read, so a retry is safe."""
    with Chain() as chain:
        chain.name_with_role("runtime")
        remote = find_remote(name, to_push=True) if name else usual_remote()
        member = own_member(chain.reader.trust().root_key)
        if policy is None and (policy_file := setting("ledger.policy")):
            policy = read_policy(os.path.join(remote.folder, policy_file))
        with open_outbox(chain.folder, remote) as outbox:
            for _ in range(_ATTEMPTS):
                if pushed := _attempt(chain, outbox, member, with_sessions, policy):
                    if name in (None, _usual_remote_name()):
                        _note_if_shared(chain.folder, LastPush(pushed.size))
                    return pushed
    raise ConflictError(f"other pushes keep moving {member.ref}. Nothing is lost: push again.")


def usual_remote() -> Remote:
    return find_remote(_usual_remote_name(), to_push=True)


def _usual_remote_name() -> str:
    return setting("ledger.remote") or "origin"


def own_member(root: str) -> Member:
    member = Member(_own_name(), root, setting("ledger.ref") or default_ref(root))
    if not is_ref(member.ref):
        raise InputError(
            f"the git setting ledger.ref is {member.ref!r}. Give a whole name, such as "
            "refs/heads/audit."
        )
    return member


def note_failed_push(folder: str, error: Exception) -> None:
    if last := last_push(folder):
        _note_if_shared(folder, LastPush(last.size, storable(console.describe_failure(error)[1])))


def _note_if_shared(folder: str, last: LastPush) -> None:
    if last_push(folder):
        with suppress(OSError):
            write_whole(state_path(folder), msgspec.json.encode(last))


def _attempt(
    chain: Chain, outbox: Outbox, member: Member, with_sessions: bool, policy: Policy | None
) -> Pushed | None:
    commit = outbox.tip(member.ref)  # First, so that the ledger is at least as new as this.
    earlier = _earlier(outbox, commit, member.ref, chain.reader.trust()) if commit else None
    with outbox.draft() as draft:
        old = earlier.manifest if earlier else None
        checks = Checks(progress=progress)
        view = Outgoing(chain, checks, draft.write, old, with_sessions=with_sessions)
        verified = view.history.verified
        if old and verified.hash_at(old.size) != old.head:
            fault = f"holds {old.size} entries that this ledger does not extend"
            raise _refusal(outbox, member.ref, fault, "diverged")
        is_same_basis = earlier is not None and earlier.manifest.basis == view.basis
        briefs = view.briefs(earlier.briefs if earlier and is_same_basis else [])
        view.refuse_secrets()
        view.history.close()
        for name, content in briefs.items():
            draft.write(name, content)
        taken = take_checkpoint(verified, policy)
        signer = chain.keyring.signer(chain.name_with_role("runtime"), verified.trust)
        manifest = Manifest(
            key=signer.grant.key,
            size=verified.size,
            head=verified.hash_at(verified.size),
            signed_at=now(),
            with_sessions=with_sessions,
            redactions=len(verified.trust.redactions),
            basis=view.basis,
            briefs=digest_of(briefs.values()),
            briefs_size=sum(map(len, briefs.values())),
            checkpoint=taken.checkpoint.note,
        )
        if earlier and policy is None and _says_the_same(earlier.manifest, manifest):
            draft.write(MANIFEST, earlier.signed)
        else:
            draft.write(MANIFEST, sign_manifest(manifest, signer))
        must_forget = old is not None and _holds_more(old, manifest)
        new_commit = outbox.commit(draft, None if must_forget else commit)
    if new_commit != commit and not outbox.send(new_commit, member.ref, commit):
        return None
    outbox.tidy(erasing=must_forget)
    warnings = [f"{failure}." for failure in taken.failures]
    if view.history.integrity.has_unrecorded:
        warnings.append("hook events are waiting. Run `ledger hook flush`, and push again.")
    new = verified.size - (old.size if old else 0)
    return Pushed(
        remote=outbox.remote.label,
        member=member,
        size=verified.size,
        new=new,
        withheld=view.withheld,
        was_sent=new_commit != commit,
        history_replaced=must_forget,
        warnings=warnings,
    )


def _earlier(outbox: Outbox, commit: str, ref: str, trust: Trust) -> _Earlier:
    """Reads what the remote holds. Only its manifest must be ours: a push mends the rest."""
    try:
        files = CommitFiles(outbox, commit)
        signed = manifest_in(files)
        manifest, grant = open_manifest(signed, trust)
    except BrokenChainError:
        fault = "holds something that this ledger did not push"
        raise _refusal(outbox, ref, fault, "foreign-ref") from None
    earlier = _Earlier(manifest, signed, [])
    if grant.revoked_seq is None:
        with suppress(BrokenChainError):
            earlier.briefs = briefs_in(files, manifest)
    return earlier


def _says_the_same(old: Manifest, new: Manifest) -> bool:
    return old == msgspec.structs.replace(new, signed_at=old.signed_at, checkpoint=old.checkpoint)


def _holds_more(old: Manifest, new: Manifest) -> bool:
    """Whether the ref's history has data that must not stay reachable."""
    return old.redactions != new.redactions or (old.with_sessions and not new.with_sessions)


def _refusal(outbox: Outbox, ref: str, fault: str, code: str) -> BrokenChainError:
    return BrokenChainError(
        f"{ref} of {outbox.remote.label} {fault}, so nothing was pushed. Find out why; to give up "
        "what it holds, delete that ref and push again.",
        code=code,
    )


def _own_name() -> str:
    """Suggests a name for the team file."""
    name = (setting("user.email") or "").partition("@")[0]
    with suppress(OSError, KeyError):
        name = name or getpass.getuser()
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-_")
    return name if is_name(name) else "me"
