"""The operating system: the only place where Linux and macOS differ."""
