"""research-runner's audit chains."""
