"""Key files under a passphrase.

Encrypted PKCS #8, as `cryptography` writes it, costs an attacker only 2,048 hashes a guess. An
agent that runs as the same user can read the file, so the key is derived with scrypt instead.
"""

import getpass
import os
import unicodedata

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from ledger.errors import InputError, RefusedError

_SCHEME = "scrypt-131072-8-1+chacha20poly1305"
_NONCE = bytes(12)  # Each file has a fresh salt, so no derived key is used twice.


class _LockedKey(msgspec.Struct):
    scheme: str
    salt: bytes
    sealed: bytes


def lock(seed: bytes, passphrase: str) -> bytes:
    salt = os.urandom(16)
    sealed = _cipher(passphrase, salt).encrypt(_NONCE, seed, None)
    return msgspec.json.encode(_LockedKey(_SCHEME, salt, sealed)) + b"\n"


def unlock(content: bytes, passphrase: str, name: str) -> bytes:
    locked = msgspec.json.decode(content, type=_LockedKey)
    if locked.scheme != _SCHEME:
        raise ValueError(f"its scheme, {locked.scheme}, needs a later release")
    try:
        return _cipher(passphrase, locked.salt).decrypt(_NONCE, locked.sealed, None)
    except InvalidTag:
        message = f"that is not the passphrase of {name}'s key. Try again."
        raise RefusedError(message, code="wrong-passphrase") from None


def ask(prompt: str) -> str:
    """Read a passphrase from LEDGER_PASSPHRASE_FILE, else the terminal. Never standard input."""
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


def ask_new(name: str) -> str:
    passphrase = ask(f"New passphrase for {name}: ")
    if not passphrase:
        raise InputError("the passphrase is empty. Choose one, or leave out --passphrase.")
    if not os.environ.get("LEDGER_PASSPHRASE_FILE") and ask("The same again: ") != passphrase:
        raise InputError("the two passphrases differ. Try again.")
    return passphrase


def _cipher(passphrase: str, salt: bytes) -> ChaCha20Poly1305:
    secret = unicodedata.normalize("NFKC", passphrase).encode()
    return ChaCha20Poly1305(Scrypt(salt, 32, n=2**17, r=8, p=1).derive(secret))
