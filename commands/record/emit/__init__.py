"""`ledger emit`."""
