"""Typing: the way in for an agent that has no other.

`typist` is the one procedure, over a `keyboard`: the pty of `xmsg run` (`run/`), a `tmux` pane, or `tiocsti`. It never
runs in the daemon, whose death would leave half a message in the prompt, but in `xmsg run` or in a short-lived
process (`detached`). A `Ticket` on disk tells the daemon, or its successor, how far it got.
"""
