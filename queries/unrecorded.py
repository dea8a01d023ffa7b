"""Finds the hook events that wait to be recorded. Imports only `os`: every hook asks.

They wait in the ledger folder if that is ours to write in. Otherwise they wait in the user's own
folder, under a copy of the path where they arose, so that one look shows if a ledger has any.
"""

import os

from ledger.files.location import former_place, holds_ledger, keys_folder, ledger_at, project_of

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


def folders_for(folder: str) -> list[str]:
    """The folders in and below which this ledger's events may wait.

    A hook that ran while the ledger moved into git's folder may have left one at the old place.
    """
    places = [folder]
    if former := former_place(folder):
        places.append(former)
    top = project_of(folder)
    apart = [place for place in places if top is None or not place.startswith(top + os.sep)]
    reach = [top, *apart] if top else apart
    return [*map(in_ledger, places), *map(in_home, reach)]


def has_unrecorded(folder: str) -> bool:
    return any(os.access(each, os.W_OK, effective_ids=True) for each in folders_for(folder))


def waiting_for(folder: str) -> list[str]:
    """The files that hold this ledger's unrecorded events, oldest first."""
    paths: list[str] = []
    home = in_home()
    for top in folders_for(folder):
        for here, inner, _ in os.walk(top):
            paths += files_in(here)
            place = here.removeprefix(home)
            inner[:] = [name for name in inner if not _is_another(f"{place}/{name}", folder)]
    return sorted(paths, key=os.path.basename)


def _is_another(place: str, folder: str) -> bool:
    """Whether `place` is another ledger than `folder`, or a project that has one."""
    found = place if holds_ledger(place) else ledger_at(place)
    return found is not None and os.path.realpath(found) != os.path.realpath(folder)


def files_in(here: str) -> list[str]:
    try:
        with os.scandir(here) as found:
            return [f.path for f in found if f.name.endswith(SUFFIX) and f.is_file()]
    except OSError:
        return []
