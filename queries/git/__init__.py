"""Asks git about the user's repository, and carries views in one of our own."""
