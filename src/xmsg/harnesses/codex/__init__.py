"""Codex. Writer locks say which threads live, its queue takes mail, and a thread's rollout is its record."""
