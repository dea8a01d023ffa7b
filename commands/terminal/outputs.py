"""Writes bytes to the file that the user named, or to standard output."""

import os
import sys
from collections.abc import Iterable, Iterator

from ledger.errors import InputError
from ledger.files.atomic import replacing
from ledger.files.location import find_folder
from loop_ledger.commands.terminal import console


def write_output(path: str | None, pieces: Iterable[bytes]) -> None:
    """A named file appears whole or not at all. A terminal gets text that cannot steer it."""
    if path in (None, "-"):
        for piece in pieces:
            if sys.stdout.isatty():
                console.say(*piece.decode(errors="replace").removesuffix("\n").split("\n"))
            else:
                console.write(piece)
        return
    assert path is not None
    check_output_path(path)
    is_device = os.path.exists(path) and not os.path.isfile(path)
    with open(path, "wb") if is_device else replacing(os.path.realpath(path)) as file:
        file.writelines(pieces)


def check_output_path(path: str) -> None:
    folder, ledger = os.path.dirname(os.path.realpath(path)), find_folder()
    if os.path.isdir(path) or not os.path.isdir(folder):
        raise InputError(f"cannot write {path}. Name a file in a folder that exists.")
    if ledger and folder == os.path.realpath(ledger):
        raise InputError(f"{path} is inside the ledger's own folder. Choose another place.")


def in_blocks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Join lines, each with its line feed, into pieces that are worth a system call."""
    block = bytearray()
    for line in lines:
        block += line + b"\n"
        if len(block) > 1 << 16:
            yield bytes(block)
            block.clear()
    if block:
        yield bytes(block)
