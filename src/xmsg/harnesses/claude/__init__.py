"""Claude Code: found in its session registry, reached through its inbox socket, confirmed from its transcript."""
