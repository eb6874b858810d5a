"""The one way an edit fails."""


class LeftAlone(Exception):
    """A file cannot be edited safely. The message says why, as a clause about the file: "it is read-only"."""
