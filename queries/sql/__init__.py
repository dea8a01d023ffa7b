"""SQL over verified history: the DuckDB cache, its tables and the reports."""
