"""Scripted conversations under the real agent hosts: `make hosts`. Pytest runs none of this."""
