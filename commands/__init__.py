"""Every write, and the front ends. Only `cli` and `terminal` print."""
