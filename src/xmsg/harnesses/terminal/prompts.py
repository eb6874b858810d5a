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


def obstacle(sight: Sight, own_prompt: str = "") -> str:
    """Empty if it may be typed into. `own_prompt` is the one at which the person last began a turn.

    Text after the cursor may be a hint or a draft. Only typing tells which, so the typist looks at that.
    """
    if is_question(sight.before):
        return QUESTION
    known = _without_numbers(own_prompt)
    if known and _without_numbers(sight.before) == known:
        return ""
    above = next(iter(sight.above), "")
    if _BARE.fullmatch(sight.before):
        return QUESTION if _CHOICE.search(above) else ""
    is_empty_box = not sight.before and _RULE.match(above) and _RULE.match(sight.below)
    return "" if is_empty_box else ELSEWHERE


def is_question(prompt: str) -> bool:
    return "?" in prompt or bool(_CHOICE.search(prompt) or _DEFAULT.search(prompt))


def _without_numbers(prompt: str) -> str:
    """A prompt may count turns or tokens."""
    return re.sub(r"\d[\d.,]*", "0", prompt)
