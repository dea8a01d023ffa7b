"""The `loop.*` rules, by topic. Each judges an input against the loop as it stood before it."""
