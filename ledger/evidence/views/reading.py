"""Verifies a view: each check of a whole chain but the digests of what is withheld."""

from collections.abc import Iterator
from functools import partial
from hashlib import sha256

from ledger.errors import BrokenChainError
from ledger.evidence.views.layout import (
    ATTACHMENTS,
    BRIEFS,
    ENTRIES,
    MANIFEST,
    Files,
    names_under,
    records_in,
)
from ledger.evidence.views.manifest import Manifest, bad_view, digest_of, open_manifest
from ledger.format.attachments import altered_blob
from ledger.format.entry import Entry, Record
from ledger.verify.entry_checks import WITHHELD
from ledger.verify.fast import Digested, FastWalk, digest_page, screened_headers
from ledger.verify.whole import Collect, Verified, verify_chain


class View:
    """Untrusted files, as a source for `verify_chain`. A withheld entry's data is `b""`."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._listed: dict[str, int | None] = {}  # The size of each attachment that was asked for.

    def verify(self, collect: Collect) -> Verified:
        """The chain alone. It may still have been cut: `manifest_of` tells."""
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
            if sha256(content).hexdigest() != (digest := name.removeprefix(ATTACHMENTS)):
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
    """Their lines, if they are exactly those that the manifest signs."""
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
