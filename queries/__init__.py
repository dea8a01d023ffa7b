"""SQL over verified history: the DuckDB cache and the reports."""
