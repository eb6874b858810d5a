"""What a starter lets its worker do: `access` on `start`."""

from enum import StrEnum


class Grant(StrEnum):
    READ_ONLY = "read-only"  # a consultant
    DEFAULT = "default"  # whatever the harness's own settings say
    EDIT = (
        "edit"  # in its worktree it edits and commits with no dialog, and runs commands where a sandbox confines them
    )
    FULL = "full"  # no dialog and no sandbox
