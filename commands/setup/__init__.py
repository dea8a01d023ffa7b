"""`ledger setup`: takes a project from nothing to recorded, guarded and, if asked, shared."""
