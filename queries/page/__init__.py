"""The audit as one HTML page. It is made from a replay, and never from the cache."""
