"""Messages between the coding-agent sessions a person already runs. `Client` is the way in for programs."""

__version__ = "0.2.0"
__all__ = ["Client", "NoDaemon", "Refused"]

TYPE_CHECKING = False  # every hook call imports this module, and `typing` costs as much as starting Python
if TYPE_CHECKING:
    from xmsg.client.calls import Client
    from xmsg.client.errors import NoDaemon, Refused
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'xmsg' has no attribute {name!r}")
        from xmsg.client import calls

        return getattr(calls, name)
