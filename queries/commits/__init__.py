"""Holds git's history against the ledger: who made, approved and tested each commit."""
