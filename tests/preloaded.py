"""What the interpreter of `tests.processes` loads once, for all its forks."""

import gc
from importlib import import_module
from pkgutil import walk_packages

# The MCP SDK stays out: it is large, and few runs need it.
for name in ("ledger", "loop_ledger.projections", "loop_ledger.queries", "loop_ledger.commands"):
    for module in walk_packages(import_module(name).__path__, name + "."):
        if ".mcp." not in module.name:
            import_module(module.name)
for name in ("tests.processes", "typer.rich_utils"):
    import_module(name)
gc.freeze()
