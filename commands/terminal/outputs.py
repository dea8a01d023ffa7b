"""Writes bytes to the file that the user named, or to standard output."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ledger.errors import InputError
from ledger.files.atomic import replacing
from ledger.files.location import find_folder
from loop_ledger.commands.terminal import console


def write_output(path: str | None, pieces: Iterable[bytes], *, is_public: bool = False) -> None:
    """Write a file whole or not at all. With no path, print it, made safe for a terminal.

    Most output holds recorded text, so a new file is its user's alone unless it `is_public`.
    """
    if path is None or path == "-":
        for piece in pieces:
            if sys.stdout.isatty():
                console.say(*piece.decode(errors="replace").removesuffix("\n").split("\n"))
            else:
                console.write(piece)
        return
    check_output_path(path)
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            device.writelines(pieces)
        return
    real = os.path.realpath(path)
    with replacing(real, 0o666 if is_public else 0o600) as file:
        file.writelines(pieces)
        with suppress(OSError):  # A file that was shared stays so.
            os.fchmod(file.fileno(), os.stat(real).st_mode & 0o777)


def check_output_path(path: str) -> None:
    """Refuse a path that cannot be written, or that lies among the ledger's own files."""
    folder = os.path.dirname(os.path.realpath(path))
    ledger = find_folder()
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
