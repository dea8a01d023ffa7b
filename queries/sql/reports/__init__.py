"""The built-in reports, one query each."""
