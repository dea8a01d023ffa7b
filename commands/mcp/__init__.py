"""`ledger mcp`: the commands that agents use, as MCP tools."""
