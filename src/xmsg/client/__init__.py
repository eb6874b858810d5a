"""Talking to the daemon, with the standard library alone: the relay and the hook must start fast."""
