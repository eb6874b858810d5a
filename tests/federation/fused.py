"""usage: fused.py FUSE xmsg ARGS…

Runs xmsg, and kills it with SIGKILL at the step that the file FUSE names: ["before" or "after", METHOD, ROUTE]. What a
method wrote is not yet committed when it returns, but for `receive`, which returns once it is.
"""

import functools
import inspect
import json
import os
import signal
import sys
from pathlib import Path

from xmsg.__main__ import main
from xmsg.federation.handlers import Handlers
from xmsg.federation.handoff import Handoff
from xmsg.federation.inbound import Inbound
from xmsg.federation.network import Network
from xmsg.federation.reports import Reports

fuse = Path(sys.argv[1])


def check(when, name, arguments):
    route = next((argument for argument in arguments if isinstance(argument, str)), "")
    if fuse.exists() and json.loads(fuse.read_text()) == [when, name, route]:
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def wrap(owner, name):
    method = getattr(owner, name)

    def plain(*arguments):
        check("before", name, arguments)
        result = method(*arguments)
        check("after", name, arguments)
        return result

    async def awaited(*arguments):
        check("before", name, arguments)
        result = await method(*arguments)
        check("after", name, arguments)
        return result

    setattr(owner, name, functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else plain))


for step in ((Network, "post"), (Handlers, "receive"), (Inbound, "take"), (Reports, "apply"), (Handoff, "give")):
    wrap(*step)
sys.argv = sys.argv[2:]
main()
