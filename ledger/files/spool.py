"""Where events wait until they can be recorded. Imports only `os`: every hook asks.

They wait in the ledger folder if that is ours to write in. Otherwise they wait in the user's own
folder, under a copy of the path where they arose, so that one look shows if a ledger has any.
"""

import os

from ledger.files.location import FOLDER_NAME, keys_folder

UNRECORDED = "unrecorded"
SUFFIX = ".json"


def is_own(folder: str) -> bool:
    try:
        return os.stat(folder).st_uid == os.geteuid()
    except OSError:
        return False


def in_ledger(folder: str) -> str:
    return os.path.join(folder, UNRECORDED)


def in_home(place: str = "/") -> str:
    return os.path.normpath(os.path.join(keys_folder(), UNRECORDED) + place)


def reach_of(folder: str) -> str:
    """The folder in and below which commands find this ledger."""
    parent, name = os.path.split(folder)
    return parent if name == FOLDER_NAME else folder


def has_unrecorded(folder: str) -> bool:
    own = in_ledger(folder)
    return os.access(own, os.W_OK, effective_ids=True) or os.path.isdir(in_home(reach_of(folder)))


def waiting_for(folder: str) -> list[str]:
    """The files that hold this ledger's unrecorded events, oldest first."""
    paths = files_in(in_ledger(folder))
    top = in_home()
    for here, inner, _ in os.walk(in_home(reach_of(folder))):
        paths += files_in(here)
        place = here.removeprefix(top)
        inner[:] = [n for n in inner if not os.path.isdir(os.path.join(place, n, FOLDER_NAME))]
    return sorted(paths, key=os.path.basename)


def files_in(here: str) -> list[str]:
    try:
        with os.scandir(here) as found:
            return [f.path for f in found if f.name.endswith(SUFFIX) and f.is_file()]
    except OSError:
        return []
