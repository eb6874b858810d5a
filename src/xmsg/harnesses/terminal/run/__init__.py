"""`xmsg run`: the agent is a `job` on a pty. `relay` joins it to the terminal, and `connection` to the daemon."""
