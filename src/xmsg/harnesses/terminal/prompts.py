"""Whether the cursor is at the agent's own empty prompt.

Anywhere else, a message would be added to the person's draft, or its Enter would answer a question.
"""

import re

from xmsg.harnesses.terminal.sight import Sight

DRAFT = "its person has a draft; Enter or Ctrl-C ends one"
QUESTION = "it asks its person a question"
ELSEWHERE = "it is not at an empty prompt that xmsg knows, so it may have a draft or a question"

_BARE = re.compile(r"[^\s<?]*[>❯›»]")  # "> ", ">>> " or "architect> "
_RULE = re.compile(r"[\u2500-\u259f]{8}")
_CHOICE = re.compile(r"(?i)(?:\by(?:\)?es)?/\(?n(?:\)?o)?\b\S*|\[(?:yes|no|y|n)\])[\s:?>]*\Z")  # "[y/N]" or "[Yes]:"
_DEFAULT = re.compile(r"[\[(][^\])\d]+[\])]\s*:\Z")  # "Branch [main]:", and not "In [3]:"
_OPTION = re.compile(r"(?i)\W*\w[.)\]]\s+(?:yes|no|cancel|deny|reject|abort|skip)\b")  # "2. No, keep it"
_ASKING = re.compile(
    r"(?i)\W*(?:confirm|approve|allow|accept|proceed|continue|answer|choice|choose|select|password)\W*"
)


def obstacle(sight: Sight, own_prompt: str = "", *, is_turn_over: bool = False) -> str:
    """Empty if it may be typed into. `own_prompt` is the one at which the person last began a turn.

    The screen cannot tell a question in mid-turn from an answer that ends with one, so both count, unless the agent's
    hooks say that its turn is over. Text after the cursor may be a hint or a draft, which the typist finds out.
    """
    if is_question(sight.before):
        return QUESTION
    above = next(filter(None, sight.above), "")
    is_own = bool(own_prompt) and _without_numbers(sight.before) == _without_numbers(own_prompt)
    if is_own or _BARE.fullmatch(sight.before):
        may_ask = above.endswith(("?", "？", ":")) or _OPTION.match(above)
        return QUESTION if _CHOICE.search(above) or (may_ask and not is_turn_over) else ""
    is_empty_box = not sight.before and sight.above and _RULE.match(sight.above[0]) and _RULE.match(sight.below)
    return "" if is_empty_box else ELSEWHERE


def is_question(prompt: str) -> bool:
    return "?" in prompt or bool(_CHOICE.search(prompt) or _DEFAULT.search(prompt) or _ASKING.fullmatch(prompt))


def _without_numbers(prompt: str) -> str:
    """A prompt may count turns or tokens."""
    return re.sub(r"\d[\d.,]*", "0", prompt)
