"""`ledger import`: one job, and a package for each format, which yields its events."""
