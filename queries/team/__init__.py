"""Reads a team's rules from a file, and lists those in force."""
