"""`xmsg run`: the agent is a `job` on a pty, which `relay` joins to the person's terminal and `link` to the daemon."""
