"""Passes in a row: why agents cannot loop for ever.

A prompt typed by the person opens a *chain*. A message belongs to the chain of whatever began its sender's turn, and
its number is one more than the greater of that turn's and the last one between the same two parties in this chain.

- The first term makes rings count up. The second makes nagging count up, and bounds a chain at `limit` messages for
  each pair of parties, so every loop ends.
- Neither grows with the number of parties: a lead that briefs twenty workers and hears back has used two.

A reset raises the chain's *epoch*, and a pass from an earlier epoch counts as zero. So a reset rewrites nothing, and
can travel between nodes with the messages: the higher epoch wins.
"""

from typing import NamedTuple

from xmsg.core.errors import Code, Refusal


class Pass(NamedTuple):
    chain: str
    epoch: int = 0
    number: int = 0


def next_pass(turn: Pass, between: Pass | None, epoch: int, limit: int) -> Pass:
    """The pass of a message sent in `turn`, after `between` was the last between its two parties. 0 is no limit."""
    number = 1 + max((known.number for known in (turn, between) if known and known.epoch == epoch), default=0)
    if limit and number > limit:
        raise Refusal(
            Code.TOO_MANY_PASSES,
            f"Agents have passed {limit} messages in a row with no prompt from the person.",
            "Do not retry. Tell your user where things stand; their next prompt, or `xmsg allow`, lets it go on.",
        )
    return Pass(turn.chain, epoch, number)
