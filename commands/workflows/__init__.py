"""Steps: each gathers its inputs, decides, appends, and then acts on the world."""
