"""The Python library: the front end that `from ledger import ...` gives. It sits beside the CLI."""
