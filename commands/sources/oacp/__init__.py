"""Reads and writes the messages of OACP, and imports a home or one of its projects."""

import gc
from collections.abc import Container
from functools import cache
from itertools import islice
from pathlib import Path

from loop_ledger.commands.sources.job import Importer, ImportJob

_MOST_NOTICES = 20


def find_homes(path: Path, _transcripts: Container[Path]) -> list[Path]:
    """Find the OACP home at `path`. It is one place, since a loop may cross its projects."""
    from loop_ledger.commands.sources.oacp.workspace import projects_at

    return [path] if path.is_dir() and projects_at(path) else []


def import_home(job: ImportJob, path: Path) -> None:
    gc.disable()  # Every message stays in memory to the end, so collecting would only cost time.
    try:
        _import_projects(job, path)
    finally:
        gc.enable()


def _import_projects(job: ImportJob, path: Path) -> None:
    from loop_ledger.commands.sources.oacp.survey import Survey, drafts_of
    from loop_ledger.commands.sources.oacp.workspace import projects_at
    from loop_ledger.projections.loop.facts import ALL_LOOPS
    from loop_ledger.queries.audit.resumed import ResumedHistory

    job.flush()
    streams = cache(lambda: ResumedHistory(job.chain).streams_under(ALL_LOOPS))
    records = []
    for project in projects_at(path):
        survey = Survey(job.chain, project, streams, trust_unsigned=job.trust_unsigned)
        records += survey.records()
        for file, detail in survey.changed.items():
            job.notice(file.copy.label, f"is not as it was imported before: {detail}")
        for file, reason in islice(survey.held.items(), _MOST_NOTICES):
            job.notice(file.copy.label, f"held as {file.checked.status}: {reason}")
        if len(survey.held) > _MOST_NOTICES:
            job.notice(project.name, f"{len(survey.held) - _MOST_NOTICES:,} more files are held")
        unsigned = any(file.checked.status == "unsigned" for file in survey.held)
        if unsigned and not job.trust_unsigned:
            job.notice(project.name, "--trust-unsigned would replay its unsigned messages")
    for draft in drafts_of(job.chain, records, streams(), job.actor):
        job.add([draft])


IMPORTER = Importer("an OACP home or project", "OACP workspace", find_homes, import_home)
