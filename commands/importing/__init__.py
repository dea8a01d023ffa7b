"""`ledger import`, and what its importers share. Each importer lives with its workflow."""
