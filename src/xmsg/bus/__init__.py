"""The daemon's behaviour. It knows harnesses and other nodes only through `ports`."""
