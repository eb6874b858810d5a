"""Consultants: a harness's own headless run, read-only, started for one question and gone when it has answered.

Each harness says in its folder's `consult.py` how it is run and what it prints (see `description`). The rest is shared:

- `adapter` makes a consultant a session like any other, which is idle, is offered a message, and has a record.
- That session's process is a `keeper`. It runs the harness once for each message, and outlives the daemon.
- The two meet in a folder, which `consultant` describes. What stays there is the consultant's record.

A consultant's address is xmsg's own, and not the harness's id for the conversation. So its mail can only come this way,
with all its restrictions, even if the person opens that conversation in a terminal.
"""
