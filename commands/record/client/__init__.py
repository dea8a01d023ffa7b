"""Calling the resident writer."""
