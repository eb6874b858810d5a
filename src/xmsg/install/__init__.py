"""Wires xmsg into each harness's own configuration, and takes it out again.

description   what a harness needs, read from its install.toml
template      the placeholders in a description, filled in and recognised again
fragment      adding to and removing from a document, as plain data
formats       that data written back as JSON, TOML or YAML, with the rest of the text untouched
files         careful reads and writes of files that belong to someone else
receipt       what was added, and what was there before
installer     all of it, put together
choices       which harnesses, and which xmsg command, a request means
daemon        replacing a daemon that runs other code, and ending one
"""

from xmsg.install.description import Description, descriptions
from xmsg.install.installer import Change, Installer, Outcome

__all__ = ["Change", "Description", "Installer", "Outcome", "descriptions"]
