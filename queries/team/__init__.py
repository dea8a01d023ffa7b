"""Reads a team's rules file, and checks all of it."""
