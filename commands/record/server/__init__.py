"""The resident writer, `ledger serve`."""
