"""Who may call the server, and under which names it signs for them."""

import os
import pwd
from collections.abc import Iterable

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.text import shorten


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
