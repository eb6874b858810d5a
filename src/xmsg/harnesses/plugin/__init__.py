"""Harnesses that bring their own way in: a plugin on agent.sock. docs/plugins.md is the protocol."""
