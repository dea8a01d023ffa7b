"""Installs the three internal layers under `loop_ledger`.

As top-level packages, `commands`, `queries` and `projections` would collide with the modules of
a program that imports `ledger`.
"""

from setuptools import find_packages, setup

INSTALLED_AS = {
    "ledger": "ledger",
    "loop_ledger.commands": "commands",
    "loop_ledger.projections": "projections",
    "loop_ledger.queries": "queries",
}

setup(
    package_dir=INSTALLED_AS,
    packages=[
        package
        for name, folder in INSTALLED_AS.items()
        for package in [name, *(f"{name}.{inner}" for inner in find_packages(folder))]
    ],
)
