"""Every read. Returns structs, and prints nothing."""
