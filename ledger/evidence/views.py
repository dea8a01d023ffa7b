"""Writes and verifies a view: every header, some data, and a signed account of the rest.

    manifest                 a line of JSON, then a line with the runtime's signature of it
    entries/<group>/<seq>    entries from that seq on, one a line. One whose data is withheld has
                             only its `header` and `signature`
    briefs/<group>/<seq>     what the rules found in the withheld data of streams that start there
    attachments/<sha256>     only in a view that withholds nothing

It is no export: a release that knows only those takes every line of it for a damaged one.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Final, Protocol

import msgspec

from ledger.errors import BrokenChainError, UnsupportedError
from ledger.format.attachments import altered_blob
from ledger.format.entry import MAX_ATTACHMENT_SIZE, SALT_SIZE, SIGNATURE_SIZE, Entry, Record
from ledger.format.public_keys import from_base64, signature_holds, to_base64
from ledger.format.trust import Grant, Trust
from ledger.keys import Signer
from ledger.verify.entry_checks import WITHHELD
from ledger.verify.fast import Digested, FastWalk, digest_page, screened_headers
from ledger.verify.whole import Collect, Verified, verify_chain

VERSION: Final = 1
SIGNING_PREFIX: Final = b"ledger-view/v1\n"

MANIFEST: Final = "manifest"
ENTRIES: Final = "entries/"
BRIEFS: Final = "briefs/"
ATTACHMENTS: Final = "attachments/"
MOST_FILES: Final = 1_000_000

# A file ends at a round seq, or once it is large. So a push rewrites only the last one.
_FILE_ENTRIES: Final = 500
_FILE_BYTES: Final = 4 << 20
_GROUP_ENTRIES: Final = 100_000
_LARGEST: Final = {
    MANIFEST: 1 << 20,
    ENTRIES + r"\d{6}/\d{12}": 2 * _FILE_BYTES,
    BRIEFS + r"\d{6}/\d{12}": MAX_ATTACHMENT_SIZE,
    ATTACHMENTS + "[0-9a-f]{64}": MAX_ATTACHMENT_SIZE,
}
_NULL: Final = msgspec.Raw(b"null")
_ABSENT: Final = msgspec.Raw()


class Manifest(msgspec.Struct, kw_only=True):
    """Its one signature binds the briefs and the checkpoint to one head."""

    view: int = VERSION
    key: str
    size: int
    head: str
    signed_at: str
    with_sessions: bool
    redactions: int
    basis: str  # A digest of all that the briefs rest on, beside their own streams.
    briefs: str  # A digest of their files, and the size of those.
    briefs_size: int
    checkpoint: str


class _Versioned(msgspec.Struct):
    view: int


def sign_manifest(manifest: Manifest, signer: Signer) -> bytes:
    text = msgspec.json.encode(manifest)
    return b"%s\n%s\n" % (text, to_base64(signer.private_key.sign(SIGNING_PREFIX + text)).encode())


def open_manifest(content: bytes, trust: Trust) -> tuple[Manifest, Grant]:
    """Read a manifest that a runtime key of `trust` signed. That key may have been revoked."""
    try:
        text, signature, rest = content.split(b"\n")
        if (version := msgspec.json.decode(text, type=_Versioned).view) != VERSION:
            raise UnsupportedError(f"this view has version {version}. Upgrade ledger to read it.")
        manifest = msgspec.json.decode(text, type=Manifest)
        signed = from_base64(signature.decode())
    except (ValueError, RecursionError):
        raise bad_view("its manifest cannot be read") from None
    grant = trust.grants.get(manifest.key)
    if grant is None or grant.role != "runtime":
        raise bad_view("its manifest is not signed by a runtime key of this ledger")
    if rest or not signature_holds(grant.public_key, signed, SIGNING_PREFIX + text):
        raise bad_view("its manifest was changed after it was signed")
    return manifest, grant


def digest_of(files: Iterable[bytes]) -> str:
    return sha256(b"".join(sha256(content).digest() for content in files)).hexdigest()


def bad_view(fault: str, code: str = "bad-view") -> BrokenChainError:
    return BrokenChainError(f"the view is not as it was pushed: {fault}", code=code)


class Files(Protocol):
    @property
    def sizes(self) -> Mapping[str, int]: ...

    def read(self, names: Sequence[str]) -> Iterator[bytes]: ...


class _Line(msgspec.Struct, omit_defaults=True, gc=False, rename={"sig": "signature"}):
    """An entry, spelled unlike an export's, or the first file would pass for a shorter ledger."""

    header: msgspec.Raw
    sig: bytes
    salt: bytes | msgspec.UnsetType | None = msgspec.UNSET
    data: msgspec.Raw = _ABSENT


_decode_lines = msgspec.json.Decoder(_Line).decode_lines
_encoder = msgspec.json.Encoder()


def require_known_file(name: str, size: int) -> None:
    for pattern, largest in _LARGEST.items():
        if re.fullmatch(pattern, name, re.ASCII):
            if size > largest:
                raise bad_view(f"{name} is too large")
            return
    raise bad_view(f"it holds {name[:100]!r}, which is no file of a view")


def names_under(folder: str, files: Files) -> list[str]:
    return sorted(name for name in files.sizes if name.startswith(folder))


def briefs_file(first_seq: int) -> str:
    return _numbered(BRIEFS, first_seq - (first_seq - 1) % _FILE_ENTRIES)


def _numbered(folder: str, seq: int) -> str:
    return f"{folder}{seq // _GROUP_ENTRIES:06}/{seq:012}"


class EntryFiles:
    """Takes a chain's records in order, and gives each file's name and content once it is full."""

    def __init__(self) -> None:
        self._lines: list[_Line] = []
        self._seq = 0
        self._bytes = 0

    def add(self, records: Sequence[Record]) -> Iterator[tuple[str, bytes]]:
        for record in records:
            self._lines.append(_line_of(record))
            self._seq += 1
            self._bytes += len(record[2])
            if self._seq % _FILE_ENTRIES == 0 or self._bytes > _FILE_BYTES:
                yield from self.finish()

    def finish(self) -> Iterator[tuple[str, bytes]]:
        if lines := self._lines:
            self._lines = []
            self._bytes = 0
            yield _numbered(ENTRIES, self._seq - len(lines) + 1), _encoder.encode_lines(lines)


def _line_of(record: Record) -> _Line:
    header, signature, body = record
    if body is WITHHELD:
        return _Line(msgspec.Raw(header), signature)
    if not body:
        return _Line(msgspec.Raw(header), signature, None, _NULL)
    return _Line(msgspec.Raw(header), signature, body[:SALT_SIZE], msgspec.Raw(body[SALT_SIZE:]))


def records_in(content: bytes) -> list[Record]:
    """Read a file of entries. Raises ValueError unless it is exactly as `EntryFiles` writes it."""
    lines = _decode_lines(content)
    if not lines or _encoder.encode_lines(lines) != content:
        raise ValueError("it was reformatted or edited")
    if {len(line.sig) for line in lines} != {SIGNATURE_SIZE}:
        raise ValueError("a signature has the wrong length")
    unset = msgspec.UNSET
    return [
        (
            bytes(line.header),
            line.sig,
            WITHHELD if line.salt is unset and line.data is _ABSENT else _body_of(line),
        )
        for line in lines
    ]


def _body_of(line: _Line) -> bytes:
    if line.salt is None and line.data == _NULL:
        return b""
    if type(line.salt) is not bytes or len(line.salt) != SALT_SIZE:
        raise ValueError("a salt is missing, or has the wrong length")
    return line.salt + bytes(line.data)


class View:
    """Untrusted files, as a source for `verify_chain`. A withheld entry's data is `b""`."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._listed: dict[str, int | None] = {}  # The size of each attachment that was asked for.

    def verify(self, collect: Collect) -> Verified:
        """Check all but the digests of what is withheld. Only `manifest_of` shows a cut."""
        return verify_chain(self, collect=collect, walker=partial(_ViewWalk, self))

    def manifest_of(self, verified: Verified) -> Manifest:
        manifest, grant = open_manifest(manifest_in(self._files), verified.trust)
        if (manifest.size, manifest.head) != (verified.size, verified.head):
            fault = f"it was signed with {manifest.size} entries, and these {verified.size} differ"
            raise bad_view(fault, "cut-short" if manifest.size > verified.size else "rewritten")
        if grant.revoked_seq is not None:
            raise bad_view("its manifest is signed by a revoked key")
        self._check_attachments(verified, manifest)
        return manifest

    def pages(self, after: int = 0) -> Iterator[list[Record]]:
        names = names_under(ENTRIES, self._files)
        for name, content in zip(names, self._files.read(names), strict=True):
            try:
                page = records_in(content)
            except (ValueError, RecursionError) as error:
                raise bad_view(f"{name} cannot be read: {error}", "bad-line") from None
            yield page[after:]
            after = max(0, after - len(page))

    def blob_size(self, digest: str) -> int | None:
        self._listed[digest] = self._files.sizes.get(ATTACHMENTS + digest)
        return self._listed[digest]

    def _check_attachments(self, verified: Verified, manifest: Manifest) -> None:
        names = names_under(ATTACHMENTS, self._files)
        if stray := {name.removeprefix(ATTACHMENTS) for name in names} - self._listed.keys():
            raise bad_view(f"no entry lists its attachment {min(stray)}", "bad-attachment")
        for name, content in zip(names, self._files.read(names), strict=True):
            digest = name.removeprefix(ATTACHMENTS)
            if sha256(content).hexdigest() != digest:
                raise altered_blob(digest)
        absent = {digest for digest, size in self._listed.items() if size is None}
        if manifest.with_sessions and (gone := absent - verified.trust.blobs_erased_at.keys()):
            raise bad_view(f"the attachment {min(gone)} is gone", "missing-attachment")


def manifest_in(files: Files) -> bytes:
    if MANIFEST not in files.sizes:
        raise bad_view("it has no manifest")
    [content] = files.read([MANIFEST])
    return content


def briefs_in(files: Files, manifest: Manifest) -> list[bytes]:
    """Return the lines of the briefs, if they are exactly those that the manifest signs."""
    names = names_under(BRIEFS, files)
    if sum(files.sizes[name] for name in names) == manifest.briefs_size:
        contents = list(files.read(names))
        if digest_of(contents) == manifest.briefs:
            return [line for content in contents for line in content.splitlines()]
    raise bad_brief("its briefs are not those that were signed")


def bad_brief(fault: str) -> BrokenChainError:
    return bad_view(fault, "bad-brief")


class _ViewWalk(FastWalk):
    def run(self, entries: list[Entry] | None) -> Iterator[None]:
        for page in self.source.pages(self.size):
            if headers := screened_headers(page):
                digests: list[str | None] = [header.digest for header in headers]
                shown = [at for at, record in enumerate(page) if record[2] is not WITHHELD]
                found = digest_page([page[at] for at in shown]).digests
                for at, digest in zip(shown, found, strict=True):
                    digests[at] = digest
                hashes = [sha256(b"\0" + record[0] + record[1]).hexdigest() for record in page]
                self._take_screened(page, headers, Digested(hashes, digests), entries)
            else:
                for record in page:
                    self.take(record, entries)
            yield

    def take(self, record: Record, entries: list[Entry] | None) -> None:
        super().take(record, entries)
        self.attachments.excuse_absent()  # Whether the view may lack them, its manifest says.
        if record[2] is WITHHELD:
            self.erased.pop()
            if entries is not None:
                entries[-1].data = b""
