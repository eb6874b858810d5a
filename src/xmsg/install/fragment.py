"""Adding a fragment to someone else's document, and removing it again. Plain data in, plain data out.

In a fragment, xmsg owns every list item, and everything under a key named "xmsg". The other keys are only the way
there. A list item that itself holds a list of tables is a group, such as a matcher with its hooks: xmsg owns only its
own members of a group, since the user may have added more.

A scalar elsewhere is a setting of the harness's. Nothing shows who set it, so it is taken back only on other evidence.
"""

from collections.abc import Sequence

from pydantic import JsonValue

from xmsg.install.errors import LeftAlone
from xmsg.install.template import is_copy

OWN_KEY = "xmsg"


def add(document: JsonValue, fragment: JsonValue, earlier: Sequence[JsonValue], at: str = "") -> JsonValue:
    """The document with the fragment in it, in place of any copy of the `earlier` fragments."""
    if document is None or not isinstance(fragment, dict | list):
        return fragment
    if isinstance(document, list) and isinstance(fragment, list):
        kept = _without(document, _items(earlier), spare=fragment)
        return kept + [item for item in fragment if item not in kept]
    if isinstance(document, dict) and isinstance(fragment, dict):
        result = dict(document)
        for key, part in fragment.items():
            if key == OWN_KEY:
                result[key] = _overlay(document.get(key), part)
            else:
                result[key] = add(document.get(key), part, _below(earlier, key), f"{at}.{key}".lstrip("."))
        return result
    raise LeftAlone(f"{at or 'its top level'} is not a {'list' if isinstance(fragment, list) else 'table'}")


def remove(document: JsonValue, fragments: Sequence[JsonValue], theirs: JsonValue) -> JsonValue:
    """The document without any copy of the fragments, except for `theirs`, which `overlap` gave before adding.

    `theirs` is None if that is not known.
    """
    if isinstance(document, list):
        return _without(document, _items(fragments), spare=theirs if isinstance(theirs, list) else [])
    if not isinstance(document, dict):
        return document
    before = theirs if isinstance(theirs, dict) else {}
    unlisted: JsonValue = None if theirs is None else {}
    result = {}
    for key, value in document.items():
        if not (parts := _below(fragments, key)):
            result[key] = value
        elif key == OWN_KEY or (theirs is not None and not isinstance(value, dict | list) and value in parts):
            if key in before:
                result[key] = before[key]
        elif (rest := remove(value, parts, before.get(key, unlisted))) not in ({}, []) or key in before:
            result[key] = rest
    return result


def overlap(document: JsonValue, fragment: JsonValue) -> JsonValue:
    """What the document already has in the places that the fragment would take."""
    if isinstance(document, list) and isinstance(fragment, list):
        return [item for item in document if item in fragment]
    if isinstance(document, dict) and isinstance(fragment, dict):
        return {
            key: document[key] if key == OWN_KEY else overlap(document[key], part)
            for key, part in fragment.items()
            if key in document
        }
    return None if isinstance(fragment, dict | list) else document


def _overlay(old: JsonValue, new: JsonValue) -> JsonValue:
    """Keys that the user added to xmsg's entry stay. An entry with no key in common is something else, and goes."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() & new.keys():
        return old | {key: _overlay(old.get(key), value) for key, value in new.items()}
    return new


def _without(items: list[JsonValue], owned: list[JsonValue], spare: list[JsonValue]) -> list[JsonValue]:
    return [rest for item in items for rest in ([item] if item in spare else _remainder(item, owned))]


def _remainder(item: JsonValue, owned: list[JsonValue]) -> list[JsonValue]:
    """What is left of the item once xmsg's part is gone: all of it, a smaller group, or nothing."""
    for template in owned:
        if (key := _members_key(template)) is None:
            if is_copy(item, template):
                return []
        elif isinstance(item, dict) and isinstance(members := item.get(key), list) and members:
            if not (rest := _without(members, _items(_below([template], key)), spare=[])):
                return []
            item = item | {key: rest}
    return [item]


def _members_key(template: JsonValue) -> str | None:
    pairs = template.items() if isinstance(template, dict) else ()
    return next((key for key, value in pairs if isinstance(value, list) and value and isinstance(value[0], dict)), None)


def _below(fragments: Sequence[JsonValue], key: str) -> list[JsonValue]:
    return [fragment[key] for fragment in fragments if isinstance(fragment, dict) and key in fragment]


def _items(fragments: Sequence[JsonValue]) -> list[JsonValue]:
    return [item for fragment in fragments if isinstance(fragment, list) for item in fragment]
