"""Opens the files that a user names. The name `-` stands for standard input."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO

from ledger.errors import InputError
from ledger.evidence.checkpoints import Checkpoint, parse_checkpoint
from ledger.files.encodings import read_utf8

if TYPE_CHECKING:
    from ledger.evidence.exports import ExportFile, KeepBlob

_MAX_NOTE = 1 << 20


def read_checkpoint(path: str) -> Checkpoint:
    return checkpoint_in(read_note(path), path)


def checkpoint_in(note: str, name: str) -> Checkpoint:
    try:
        return parse_checkpoint(note.rstrip("\n") + "\n")
    except ValueError as error:
        message = f"{name} is not a checkpoint ({error}). Pass what `ledger checkpoint` printed."
        raise InputError(message) from None


def read_note(path: str) -> str:
    """A checkpoint or proof, as it was before a shell or git changed its encoding or line ends."""
    with open_input(path) as file:
        text = read_utf8(file, _MAX_NOTE, f"{path} is too large for a checkpoint or a proof.")
    return text.decode(errors="replace").replace("\r\n", "\n").rstrip("\n") + "\n"


@contextmanager
def open_export(path: str, keep_blob: "KeepBlob | None" = None) -> Iterator["ExportFile"]:
    from ledger.evidence.exports import ExportFile  # It loads the verifier.

    with open_seekable(path) as file:
        yield ExportFile(file, keep_blob)


@contextmanager
def open_seekable(path: str) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        file = stack.enter_context(open_input(path))
        if path == "-" or not file.seekable():  # A pipe can be read only once.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        yield file


def open_input(path: str) -> BinaryIO:
    try:
        return open(0, "rb", closefd=False) if path == "-" else open(path, "rb")
    except IsADirectoryError:
        message = f"{path} is a folder. Name a file; to read another ledger, set LEDGER_DIR."
        raise InputError(message) from None
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}). Check the path.") from None
