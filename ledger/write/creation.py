"""Creates a ledger folder, which appears whole or not at all, and writes its first entries."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.errors import InputError, StoreUnavailableError
from ledger.files.atomic import sync_folder, write_whole
from ledger.files.location import holds_ledger, keys_folder
from ledger.format.public_keys import key_id, to_base64url
from ledger.format.times import now
from ledger.format.trust import CREATED, GRANTED, TRUST_STREAM, Grant
from ledger.keys import Keyring, Signer, public_half
from ledger.store import DATABASE_FILE, DEFAULT_WAIT, URL_FILE, open_postgres
from ledger.store.base import Store
from ledger.store.folder import is_shared, make_private
from ledger.store.layout import StoredChain, rows_of
from ledger.store.sqlite import SQLiteStore
from ledger.write.drafts import trust_draft
from ledger.write.sealing import Ends, new_id, seal

FIRST_NAMES = ("owner", "runtime", "importer")  # Each has the role of that name.
_IGNORE_ALL = b"*\n"


def create_folder(
    folder: str, fill: Callable[[Store], None], url: str | None = None, *, join: bool = True
) -> bool:
    """Build a ledger with `fill`, then make it the folder's.

    Returns False if the folder, or the database at `url`, held a ledger first. With `join`, the
    folder then points at the one in the database.
    """
    with _staging(folder) as stage:
        if url is None:
            path = os.path.join(stage, DATABASE_FILE)
            Path(path).touch(0o600)  # SQLite gives its log the same mode.
            with closing(SQLiteStore(path, DEFAULT_WAIT, create=True)) as store:
                fill(store)
            return _publish(path, folder)
        with closing(open_postgres(url, create=True)) as database, database.loading():
            is_empty = not StoredChain(database).size()
            if is_empty:
                fill(database)
        if is_empty or join:
            _publish_url(url, stage, folder)
        return is_empty


def join_database(folder: str, url: str) -> None:
    """Point the folder at the ledger that a database holds. Nothing is created there."""
    with closing(open_postgres(url)) as database:
        if not database.is_set_up() or not StoredChain(database).size():
            raise InputError(
                f"{url} holds no ledger to join. Check the URL, or leave out --join to create one.",
                code="no-ledger",
            )
    with _staging(folder) as stage:
        _publish_url(url, stage, folder)


def _publish_url(url: str, stage: str, folder: str) -> None:
    path = os.path.join(stage, URL_FILE)
    write_whole(path, url.encode() + b"\n")
    _publish(path, folder)


@contextmanager
def _staging(folder: str) -> Iterator[str]:
    stage = os.path.join(folder, f"new-{os.urandom(6).hex()}")
    try:
        if not os.path.isdir(folder) or not is_shared(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
            make_private(folder)
        os.mkdir(stage)
        write_whole(os.path.join(folder, ".gitignore"), _IGNORE_ALL)
        yield stage
    except OSError as error:
        raise StoreUnavailableError(
            f"cannot create a ledger in {folder} ({error.strerror}). "
            "Check permissions and free space, or point LEDGER_DIR elsewhere."
        ) from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _publish(path: str, folder: str) -> bool:
    """Give `path` its place in `folder`. A link, unlike a rename, never replaces a ledger."""
    try:
        os.link(path, os.path.join(folder, os.path.basename(path)))
    except FileExistsError:
        return False
    sync_folder(folder)
    sync_folder(os.path.dirname(folder))
    return True


def check_new_folder(folder: str) -> None:
    """Refuse a folder that must not become a ledger."""
    real = os.path.realpath(folder)
    keys = os.path.realpath(keys_folder())
    if os.path.commonpath([real, keys]) == real:
        raise InputError(
            f"private keys would be stored inside the ledger, in {keys}. "
            "Point LEDGER_KEYS at a folder outside it."
        )
    if os.path.isfile(folder):
        raise InputError(f"{folder} is a file, and a ledger is a folder. Choose another name.")
    if os.path.isdir(folder) and _has_foreign_files(folder) and not holds_ledger(folder):
        raise InputError(
            f"{folder} holds other files, and a ledger hides its whole folder from git. "
            "Choose a new or empty folder."
        )


def _has_foreign_files(folder: str) -> bool:
    """Whether the folder holds more than a creation leaves, running or interrupted."""
    for name in os.listdir(folder):
        if name == ".gitignore":
            if Path(folder, name).read_bytes() != _IGNORE_ALL:
                return True
        elif not name.startswith(("new-", "..gitignore.", "write.lock", "cache")):
            return True
    return False


def write_first_entries(
    store: Store,
    *,
    origin: str | None = None,
    passphrase: str | None = None,
    further: Mapping[str, object] | None = None,
) -> None:
    """Start a chain: entry 1, with any `further` fields, then the runtime and importer keys."""
    if origin is not None and not re.fullmatch(r"[!-*,-~]{1,200}", origin):
        raise InputError(
            f"{origin!r} cannot name a log. "
            "Use ASCII without spaces or plus signs, such as example.com/team/project."
        )
    keys = {name: Ed25519PrivateKey.generate() for name in FIRST_NAMES}
    public = {name: to_base64url(public_half(key)) for name, key in keys.items()}
    root_key = key_id(public_half(keys["owner"]))
    for name, key in keys.items():
        Keyring(root_key).save(name, key, passphrase if name == "owner" else None)
    created = {"origin": origin or f"ledger/{root_key}", "public_key": public["owner"]}
    drafts = [trust_draft(CREATED, "owner", {**created, **(further or {})})]
    for name in FIRST_NAMES[1:]:
        grant = {"name": name, "role": name, "public_key": public[name]}
        drafts.append(trust_draft(GRANTED, "owner", grant))
    owner = Signer(Grant(root_key, "owner", "owner", public_half(keys["owner"]), 1), keys["owner"])
    ends = Ends(versions={TRUST_STREAM: 0}, newest_by_key={root_key: None})
    store.insert(rows_of([seal(draft, new_id(), owner, ends, now()) for draft in drafts]))
