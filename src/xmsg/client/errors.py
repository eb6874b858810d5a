"""What a client raises."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Refused(Exception):
    """The daemon said no. `frame` is the whole error object."""

    def __init__(self, frame: "dict[str, Any]") -> None:
        self.frame = frame
        frame.setdefault("remedy", "This answer is from another program named xmsg. See docs/install.md.")
        self.code: str = frame["error"]
        self.detail: str = frame["detail"]
        self.remedy: str = frame["remedy"]
        super().__init__(frame)

    def __str__(self) -> str:
        return f"{self.code}: {self.detail} {self.remedy}"


class NoDaemon(Refused):
    """No daemon could be reached, or started."""


def in_doubt(error: Refused) -> NoDaemon:
    """For a call that went out and got no answer."""
    remedy = f"{error.remedy} A message may have been stored: look in `xmsg log` before sending it again."
    return NoDaemon({**error.frame, "remedy": remedy})


def refused(code: str, detail: str, remedy: str) -> Refused:
    return Refused({"status": "error", "error": code, "detail": detail, "remedy": remedy})


def no_daemon(detail: str, remedy: str, **extra: str) -> NoDaemon:
    return NoDaemon({**refused("unavailable", detail, remedy).frame, **extra})
