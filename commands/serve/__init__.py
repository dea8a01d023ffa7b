"""The resident writer, `ledger serve`, and its client."""
