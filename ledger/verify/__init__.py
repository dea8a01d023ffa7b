"""Verification. `chain` states the checks."""
