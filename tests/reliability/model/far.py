"""Another node, which takes all mail and never says another word."""

from xmsg.bus.ports import Remote
from xmsg.core.addresses import Address, Kind, Party, Recipient, Status
from xmsg.core.errors import Code, Refusal

FAR = "far"


class Far(Remote):
    is_missed = False  # this node has noticed that it is away

    def knows(self, node):
        return node == FAR

    def why_away(self, node):
        return f"{FAR} is away" if self.is_missed else ""

    def has_left(self, message):
        return True

    async def resolve(self, target, repository):
        return Recipient(Party(Address(target.word, node=FAR), Kind.SESSION, "toy"), Status.IDLE)

    async def withdraw(self, message):
        raise Refusal(Code.UNAVAILABLE, f"{FAR} is away.", "Cancel it again when that node is back.")
