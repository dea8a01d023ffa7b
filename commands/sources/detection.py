"""Finds the formats at a path and runs their importers."""

from pathlib import Path

from ledger.chain import Chain
from ledger.errors import InputError
from loop_ledger.commands.record.hosts import all_hosts
from loop_ledger.commands.sources import archeflow, oacp, research_runner
from loop_ledger.commands.sources.imported_files import ImportedFiles
from loop_ledger.commands.sources.job import Importer, ImportJob, ImportReport
from loop_ledger.commands.sources.transcripts import (
    Faults,
    import_own,
    import_transcripts,
    project_top,
    project_transcripts,
    transcripts_at,
)

IMPORTERS: tuple[Importer, ...] = (archeflow.IMPORTER, research_runner.IMPORTER, oacp.IMPORTER)


def import_path(path: str, *, trust_unsigned: bool = False) -> ImportReport:
    if not (source := Path(path).resolve()).exists():
        raise InputError(f"there is nothing at {path}. Check the path.")
    with Chain() as chain:
        faults = Faults()
        imported = ImportedFiles(chain)
        found = [(each, places) for each in IMPORTERS if (places := each.find(source, imported))]
        # A project's folder may hold transcripts as test data, so they count only if alone.
        transcripts = [] if found else transcripts_at(source, faults, imported)
        if not found and not transcripts:
            raise InputError(_first_of(faults) or _no_history_at(path))
        job = ImportJob(chain, trust_unsigned=trust_unsigned)
        for importer, places in found:
            job.run(importer, places)
        if transcripts:
            import_transcripts(job, transcripts, faults, imported)
    return job.report


def import_sessions() -> ImportReport:
    """Import this project's transcripts from the hosts' own folders."""
    with Chain() as chain:
        faults = Faults()
        top = project_top(chain.folder)
        imported = ImportedFiles(chain)
        transcripts = project_transcripts(chain.folder, faults, imported)
        report = import_own(chain, transcripts, faults, imported)
    if not transcripts:
        searched = ", ".join(host.user_folder() for host in all_hosts())
        report.next_step = (
            f"No session in {searched} started in {top}. "
            "If the project has moved, give its transcripts' folder to `ledger import PATH`."
        )
    return report


def _no_history_at(path: str) -> str:
    titles = ", ".join(host.title for host in all_hosts())
    of_hosts = f"a host's transcript ({titles}), or its folder of them"
    known = "; ".join([*(importer.description for importer in IMPORTERS), of_hosts])
    return (
        f"{path} holds no history that can be imported. Point at one of these: {known}. "
        "For a ledger's export, use `ledger replay` or `ledger restore`."
    )


def _first_of(faults: Faults) -> str | None:
    return next((f"{source}: {message}" for source, message in faults.notices()), None)
