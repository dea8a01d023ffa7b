"""Looking after a ledger: keys, erasure, copies, waivers and evidence."""
