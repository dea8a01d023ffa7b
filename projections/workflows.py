"""The workflows that replay folds: each subpackage of this one defines a `WORKFLOW`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from loop_ledger import projections
from loop_ledger.projections.workflow import Workflow

WORKFLOWS: tuple[Workflow[Any], ...] = tuple(
    import_module(f"{projections.__name__}.{module.name}").WORKFLOW
    for module in iter_modules(projections.__path__)
    if module.ispkg
)
