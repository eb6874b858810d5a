"""The `[federation]` table."""

from xmsg.settings.fields import Table


class Federation(Table):
    listen: str = ""
    address: str = ""
    nats: str = ""
