"""Private keys: one 0600 file each, outside the ledger, in a folder named after its root key.

A key may be locked with a passphrase. Encrypted PKCS #8, as `cryptography` writes it, costs an
attacker only 2,048 hashes a guess. An agent that runs as the same user can read the file, so the
key is derived with scrypt instead.
"""

import os
from binascii import a2b_base64
from typing import TYPE_CHECKING

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from ledger.files.atomic import write_whole
from ledger.files.location import keys_folder
from ledger.format.public_keys import key_id, to_base64
from ledger.format.trust import Grant, Trust

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

# A plain key file is PKCS #8 in PEM. For Ed25519 that is this prefix and the 32-byte seed, which
# spares each `ledger emit` the import of a general parser.
_PKCS8_PREFIX = bytes.fromhex("302e020100300506032b657004220420")
_PEM_LABEL = "PRIVATE KEY"

_SCHEME = "scrypt-131072-8-1+chacha20poly1305"
_NONCE = bytes(12)  # Each file has a fresh salt, so no derived key is used twice.


class Signer(msgspec.Struct):
    grant: Grant
    private_key: Ed25519PrivateKey


def public_half(private_key: Ed25519PrivateKey) -> bytes:
    return private_key.public_key().public_bytes_raw()


class Keyring:
    def __init__(self, root_key: str, passphrase: str | None = None) -> None:
        self.folder = os.path.join(keys_folder(), root_key)
        self._passphrase = passphrase
        self._loaded: dict[str, Signer] = {}

    def path_of(self, name: str, key: str) -> str:
        return os.path.join(self.folder, f"{name}.{key}.key")

    def holds(self, grant: Grant) -> bool:
        return os.path.exists(self.path_of(grant.name, grant.key))

    def is_locked(self, grant: Grant) -> bool:
        with open(self.path_of(grant.name, grant.key), "rb") as file:
            return file.read(1) == b"{"

    def save(self, name: str, key: Ed25519PrivateKey, passphrase: str | None = None) -> None:
        seed = key.private_bytes_raw()
        if passphrase:
            content = _lock(seed, passphrase)
        else:
            body = to_base64(_PKCS8_PREFIX + seed)
            content = f"-----BEGIN {_PEM_LABEL}-----\n{body}\n-----END {_PEM_LABEL}-----\n".encode()
        try:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            write_whole(self.path_of(name, key_id(public_half(key))), content, 0o600)
        except OSError as error:
            raise StoreUnavailableError(
                f"cannot save a key in {self.folder} ({error.strerror}). "
                "Point LEDGER_KEYS at a folder that you can write to."
            ) from error

    def has_loaded(self, name: str, trust: Trust) -> bool:
        return name in self._loaded and self._loaded[name].grant.key in trust.active

    def signer(self, name: str, trust: Trust) -> Signer:
        if not self.has_loaded(name, trust):
            grant = self.grant_held(name, trust)
            self._loaded[name] = Signer(grant, self.load(grant))
        return self._loaded[name]

    def grant_held(self, name: str, trust: Trust) -> Grant:
        """The newest key of `name` that is valid under `trust` and held on this machine."""
        if not (granted := trust.keys_of(name)):
            raise InputError(
                f"no key is granted to {name!r}. See `ledger key list`, "
                f"or have an owner run `ledger key add {name} --role agent`.",
                code="unknown-actor",
            )
        held = [grant for grant in granted if self.holds(grant)]
        for grant in held:
            if grant.key in trust.active:
                return grant
        if held or not any(grant.key in trust.active for grant in granted):
            raise RefusedError(
                f"the key of {name} was revoked. "
                f"An owner can grant a new one: `ledger key add {name} --role {granted[0].role}`.",
                code="revoked-key",
            )
        raise InputError(
            f"{self.folder} holds no private key for {name}. "
            f"Point LEDGER_KEYS at the right folder, or make one with `ledger key new {name}`.",
            code="no-private-key",
        )

    def load(self, grant: Grant) -> Ed25519PrivateKey:
        path = self.path_of(grant.name, grant.key)
        try:
            with open(path, "rb") as file:
                if os.fstat(file.fileno()).st_mode & 0o077:
                    raise InputError(
                        f"other users have access to the key {path}. Run `chmod 600` on it.",
                        code="exposed-key",
                    )
                content = file.read(4096)
            key = Ed25519PrivateKey.from_private_bytes(self._seed(content, grant.name))
            if public_half(key) != grant.public_key:
                raise ValueError("it holds another key")
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot use the key {path} ({error}). Restore it, or have a new one granted.",
                code="bad-key-file",
            ) from error
        return key

    def _seed(self, content: bytes, name: str) -> bytes:
        if not content.startswith(b"{"):
            lines = [line for line in content.splitlines() if not line.startswith(b"-----")]
            return a2b_base64(b"".join(lines)).removeprefix(_PKCS8_PREFIX)
        return _unlock(content, self._passphrase or _ask(f"Passphrase for {name}: "), name)


class _LockedKey(msgspec.Struct):
    scheme: str
    salt: bytes
    sealed: bytes


def _lock(seed: bytes, passphrase: str) -> bytes:
    salt = os.urandom(16)
    sealed = _cipher(passphrase, salt).encrypt(_NONCE, seed, None)
    return msgspec.json.encode(_LockedKey(_SCHEME, salt, sealed)) + b"\n"


def _unlock(content: bytes, passphrase: str, name: str) -> bytes:
    locked = msgspec.json.decode(content, type=_LockedKey)
    if locked.scheme != _SCHEME:
        raise ValueError(f"its scheme, {locked.scheme}, needs a later release")
    try:
        return _cipher(passphrase, locked.salt).decrypt(_NONCE, locked.sealed, None)
    except InvalidTag:
        message = f"that is not the passphrase of {name}'s key. Try again."
        raise RefusedError(message, code="wrong-passphrase") from None


def _ask(prompt: str) -> str:
    """Read a passphrase from LEDGER_PASSPHRASE_FILE, else the terminal. Never standard input."""
    import getpass

    named = os.environ.get("LEDGER_PASSPHRASE_FILE")
    try:
        if named:
            with open(named, encoding="utf-8-sig") as file:
                return file.readline().rstrip("\r\n")
        os.close(os.open("/dev/tty", os.O_RDWR))
        return getpass.getpass(prompt)
    except (OSError, EOFError, ValueError) as error:
        cause = f"{named} cannot be read" if named else "there is no terminal to ask on"
        raise RefusedError(
            f"this key needs a passphrase, and {cause}. "
            "A person must run this in a terminal, or name a file in LEDGER_PASSPHRASE_FILE.",
            code="passphrase-needed",
        ) from error


def ask_new_passphrase(name: str) -> str:
    passphrase = _ask(f"New passphrase for {name}: ")
    if not passphrase:
        raise InputError("the passphrase is empty. Choose one, or leave out --passphrase.")
    if not os.environ.get("LEDGER_PASSPHRASE_FILE") and _ask("The same again: ") != passphrase:
        raise InputError("the two passphrases differ. Try again.")
    return passphrase


def _cipher(passphrase: str, salt: bytes) -> "ChaCha20Poly1305":
    import unicodedata  # Only a locked key pays for these imports.

    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    secret = unicodedata.normalize("NFKC", passphrase).encode()
    return ChaCha20Poly1305(Scrypt(salt, 32, n=2**17, r=8, p=1).derive(secret))
