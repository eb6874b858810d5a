"""A title is shown to every agent, and a prompt is private."""

_SHORTEST_CUT = 24  # characters. A shorter title that begins the prompt may well have been chosen


def unless_prompt(title: str, first_prompt: str) -> str:
    """Empty if the title is the prompt or its start, which a harness falls back on when it cannot make one up."""
    words, prompt = " ".join(title.rstrip(".…").split()), " ".join(first_prompt.rstrip(".…").split())
    is_prompt = words == prompt or (len(words) >= _SHORTEST_CUT and prompt.startswith(words))
    return "" if is_prompt else title
