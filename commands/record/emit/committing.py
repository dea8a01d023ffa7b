"""The server's hold on the ledger: it commits requests together, and outlives a store's faults."""

import os
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.chain import Chain
from ledger.errors import RefusedError, StoreUnavailableError
from ledger.format.trust import Grant
from ledger.keys.keyring import Keyring
from ledger.store import DEFAULT_WAIT
from ledger.write.drafts import Draft, Receipt


class _UnattendedKeyring(Keyring):
    """Never unlocks a key: a passphrase is there to keep agents from signing with it."""

    def load(self, grant: Grant) -> Ed25519PrivateKey:
        if os.access(self.path_of(grant.name, grant.key), os.R_OK) and self.is_locked(grant):
            raise RefusedError(
                f"the key of {grant.name} has a passphrase, so only a person can sign with it. "
                "Run the command in a terminal, as the user who holds that key.",
                code="passphrase-needed",
            )
        return super().load(grant)


def open_unattended(folder: str, wait: float = DEFAULT_WAIT) -> Chain:
    """Open a chain that never asks for a passphrase."""
    chain = Chain(folder, wait=wait)
    try:
        chain.keyring = _UnattendedKeyring(chain.reader.trust().root_key)
    except BaseException:
        chain.close()
        raise
    return chain


class Committer:
    """For one thread at a time."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._chain: Chain | None = None

    @property
    def chain(self) -> Chain:
        if self._chain is None:
            self._chain = open_unattended(self.folder)
        return self._chain

    def commit(self, drafts: Sequence[Draft]) -> Sequence[Receipt | Exception]:
        """One outcome for each draft. A draft that is refused does not take the others with it."""
        try:
            return self.chain.append(drafts)
        except StoreUnavailableError as error:
            self.close()  # The next attempt connects afresh.
            return self.commit(drafts) if error.code == "store-moved" else [error] * len(drafts)
        except Exception as error:
            return [error] if len(drafts) == 1 else [self.commit([d])[0] for d in drafts]

    def close(self) -> None:
        chain, self._chain = self._chain, None
        if chain is not None:
            chain.close()
