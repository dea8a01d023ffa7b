"""What the interpreter of `tests.processes` loads once, for all its forks."""

import gc
from contextlib import suppress
from importlib import import_module
from pkgutil import walk_packages

import typer

# The MCP SDK stays out: it is large, and few runs need it.
for name in ("ledger", "loop_ledger.projections", "loop_ledger.queries", "loop_ledger.commands"):
    for module in walk_packages(import_module(name).__path__, name + "."):
        if ".mcp" not in module.name:
            with suppress(ModuleNotFoundError):  # PostgreSQL's driver is an optional extra.
                import_module(module.name)
# A fork runs the main script of its parent again, up to its imports.
for name in ("pytest", "tests.processes", "typer.rich_utils"):
    import_module(name)


def _with_a_value(number: int):
    """Typer loads its converters, which take longer than most commands, at their first use."""


(warm_up := typer.Typer(add_completion=False)).command()(_with_a_value)
warm_up(["1"], standalone_mode=False)
gc.freeze()
