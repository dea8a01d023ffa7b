"""The console, progress bars and output files."""
