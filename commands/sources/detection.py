"""Finds the formats at a path and runs their importers."""

from pathlib import Path

from ledger.chain import Chain
from ledger.errors import InputError
from loop_ledger.commands.sources.archeflow import importer as archeflow
from loop_ledger.commands.sources.job import Importer, ImportJob, ImportReport
from loop_ledger.commands.sources.oacp import importer as oacp
from loop_ledger.commands.sources.research_runner import importer as research_runner

IMPORTERS: tuple[Importer, ...] = (archeflow.IMPORTER, research_runner.IMPORTER, oacp.IMPORTER)


def import_path(path: str, *, trust_unsigned: bool = False) -> ImportReport:
    if not (source := Path(path).resolve()).exists():
        raise InputError(f"there is nothing at {path}. Check the path.")
    found = [(importer, places) for importer in IMPORTERS if (places := importer.find(source))]
    if not found:
        known = "; ".join(importer.description for importer in IMPORTERS)
        raise InputError(
            f"{path} holds no history that can be imported. Point at one of these: {known}. "
            "For a ledger's export, use `ledger replay` or `ledger restore`."
        )
    with Chain() as chain:
        job = ImportJob(chain, trust_unsigned=trust_unsigned)
        for importer, places in found:
            job.run(importer, places)
    return job.report
