"""JSON with comments and trailing commas, as people and some harnesses write it."""

import re
from pathlib import Path

import pytest

from xmsg.install import formats, fragment
from xmsg.install.errors import LeftAlone

PATH = Path("settings.json")
FRAGMENT = {"servers": {"xmsg": {"command": "/bin/xmsg"}}, "plugin": ["/x/xmsg.mjs"]}


def install(text):
    return formats.rewrite(PATH, text, fragment.add(formats.parse(PATH, text), FRAGMENT, [FRAGMENT]))


def uninstall(text, before=""):
    theirs = fragment.overlap(formats.parse(PATH, before), FRAGMENT)
    return formats.rewrite(PATH, text, fragment.remove(formats.parse(PATH, text), [FRAGMENT], theirs))


def notes(text):
    return re.findall(r"note\d", text)


@pytest.mark.parametrize(
    "text",
    [
        '// note1\n/* note2 { */\n{\n  "a": 1\n}\n// note3',
        '{\n  // note1\n  "a": 1, // note2\n  "b": "http://x/*y*/,]" // note3 "\n  // note4\n}\n',
        '{\n\t"plugin": [\n\t\t"mine", // note1\n\t\t// "note2",\n\t],\n}\n',
        '{\n  "servers": {\n    // note1\n  },\n  "plugin": [ // note2\n  ]\n}\n',
        '{\n  "a" /* note1 */ : /* note2 */ 1 /* note3 */ ,\n  /*\n   * note4\n   */\n  "b": 2\n}\n',
        '{"a": 1 // note1\n}',
        '{"a": [1,], /* note1 */ "b": 2,}',
        "{\n  // note1\n}\n",
    ],
)
def test_comments_stay_and_uninstall_gives_the_file_back(text):
    installed = install(text)
    assert formats.parse(PATH, installed)["servers"] == FRAGMENT["servers"]
    assert notes(installed) == notes(text)
    assert uninstall(installed, text) == text


def test_a_comment_stays_on_its_line():
    assert install('{\n  "a": 1 // one\n}\n').startswith('{\n  "a": 1, // one\n  "servers": {\n    "xmsg"')


@pytest.mark.parametrize("text", ["// note1", '{ "servers": { /* note1 */ }, "plugin": [ /* note2 */ ] }'])
def test_comments_stay_where_there_was_nothing_else(text):
    assert notes(uninstall(install(text), text)) == notes(text)


def test_comments_in_and_around_xmsg_s_part_outlive_it():
    text = '{\n  "a": 1,\n  // note1\n  "servers": {\n    "xmsg": {} // note2\n  } // note3\n}\n'
    assert uninstall(text) == '{\n  "a": 1\n  // note1\n  // note2\n  // note3\n}\n'


@pytest.mark.parametrize("text", ['{"a": 1} /* open', "{,}", "[1,,]", '{"a": 1 # no\n}', '{"a": // 1\n}'])
def test_what_is_still_not_json_is_left_alone(text):
    with pytest.raises(LeftAlone, match="not valid JSON"):
        formats.parse(PATH, text)
