"""`ledger skill`: the self-review gate."""
