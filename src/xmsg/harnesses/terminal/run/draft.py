"""Whether the person has a half-typed prompt, worked out from their keys. In doubt, they have."""

import codecs
import re

from xmsg.harnesses.terminal.keyboard import PASTE_END, PASTE_START
from xmsg.harnesses.terminal.typist import BACKSPACE, CTRL_U, ENTER, takes_enter

_CTRL_C, _CTRL_W = b"\x03", b"\x17"
# Escape, Ctrl-D, Ctrl-L, Ctrl-Z, Shift-Tab, the page keys, and a modifier or lock key alone.
_HARMLESS = re.compile(rb"[\x1b\x04\x0c\x1a]?|\x1b\[(?:Z|[56]~|57(?:3[56]|4[45])\d(?:;[\d:]*)?u)")
# Ctrl-A, B, E, F and K, left, right, Home, End and Delete: nothing to an empty prompt.
_EDITING = re.compile(rb"[\x01\x02\x05\x06\x0b]|\x1b[\[O][\d;:]*[CDFH]|\x1b\[[13478]~")
_RELEASE = re.compile(rb"\x1b\[[\d:]*;\d+:3[u~A-Z]")
# The two ways to spell out a key and its modifiers that an agent can ask for: kitty's and xterm's.
_KITTY = re.compile(rb"\x1b\[(?P<code>\d+)[\d:]*(?:;(?P<modifiers>\d*)[\d:;]*)?u")
_XTERM = re.compile(rb"\x1b\[27;(?P<modifiers>\d+);(?P<code>\d+)~")
_SHIFT, _CTRL, _LOCKS = 1, 4, 64 | 128
_LONGEST = 10_000  # nobody empties more than this with Backspace


class Draft:
    def __init__(self) -> None:
        self.prompts = 0  # how many the person has submitted
        self.sentences = 0  # those of more than one word, and so no mere yes or no
        self.pasting = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text = ""
        self._exact = True  # False once the prompt may hold more than `_text`
        self._maybe_submitted = False

    @property
    def exists(self) -> bool:
        return bool(self._text) or not self._exact

    def press(self, key: bytes) -> None:
        if key in (PASTE_START, PASTE_END):
            self.pasting = key == PASTE_START
        elif self.pasting:
            self._add(key.replace(ENTER, b"\n"))
        elif not _HARMLESS.fullmatch(key := _plain(key)):
            self._maybe_submitted = key in (ENTER, b"\n")
            self._edit(key)

    def prompt_closed(self) -> None:
        """The agent has left its line editor, which settles what the last Enter did."""
        if self._maybe_submitted:
            self._submit()

    def lose_track(self) -> None:
        self._exact = False

    def _edit(self, key: bytes) -> None:
        if key == ENTER and takes_enter(self._text):
            self._submit()
        elif key in (ENTER, b"\n"):
            self._text, self._exact = "", False
        elif key == _CTRL_C:
            self._text, self._exact = "", True
        elif key in (BACKSPACE, b"\b"):
            self._text = self._text[:-1]
        elif key == CTRL_U:
            self._text = self._text[: self._text.rfind("\n") + 1]
        elif key == _CTRL_W:
            self._text = re.sub(r"\b\w+ *\Z", "", self._text)
        elif key[:1] >= b" ":
            self._add(key)
        elif self._text or not _EDITING.fullmatch(key):  # history, completion, an external editor, …
            self._text, self._exact = "", False

    def _add(self, text: bytes) -> None:
        self._text += self._decoder.decode(text)
        if len(self._text) > _LONGEST:
            self._text, self._exact = self._text[-1000:], False

    def _submit(self) -> None:
        self.prompts += self.exists
        self.sentences += len(self._text.split()) > 1
        self._text, self._exact, self._maybe_submitted = "", True, False


def _plain(key: bytes) -> bytes:
    """A key as terminals send it by default, if they have a way to."""
    if _RELEASE.fullmatch(key):
        return b""
    if spelled := _KITTY.fullmatch(key) or _XTERM.fullmatch(key):
        code, modifiers = int(spelled["code"]), (int(spelled["modifiers"] or 1) - 1) & ~_LOCKS
        if modifiers == _CTRL and ord("a") <= code <= ord("z"):
            return bytes([code & 0x1F])
        if code < 0x80 and (not modifiers or (modifiers == _SHIFT and code >= ord(" "))):
            return bytes([code])
        if (code, modifiers) == (ord("\t"), _SHIFT):
            return b"\x1b[Z"
    return key
