"""The command line. Every module here is imported on every command, so each loads what it runs only when it runs."""
