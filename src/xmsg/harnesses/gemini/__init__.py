"""Gemini CLI, which the terminal adapter types into."""
