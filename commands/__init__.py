"""What people and agents do: the command line, workflow steps, importers and servers."""
