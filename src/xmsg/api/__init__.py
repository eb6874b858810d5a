"""agent.sock and the MCP tools: two thin views of the table in `operations`."""
