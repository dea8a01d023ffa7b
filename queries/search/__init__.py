"""`ledger search`: what of an entry is text, an index of its words, and the hits."""
