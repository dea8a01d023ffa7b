"""`ledger hook`: agents' own hooks record what they do."""
