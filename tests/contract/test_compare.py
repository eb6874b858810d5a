import pytest

from tests.contract.compare import Shapes, accepted, broken

TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
FIELDS = {"to": {"anyOf": [TEXT, TEXTS]}, "mode": {**TEXT, "enum": ["a", "b"]}, "limit": {"type": "integer"}}


def tool(required=("to",), **changes):
    fields = {name: field for name, field in (FIELDS | changes).items() if field is not None}
    return accepted({"type": "object", "properties": fields, "required": required, "$defs": {"Texts": TEXTS}})


@pytest.mark.parametrize(
    "changes",
    [
        {"to": {"type": ["array", "string"], "items": TEXT, "description": "Reworded"}},
        {"to": {"type": ["string", "array"]}},
        {"to": {"oneOf": [{"$ref": "#/$defs/Texts"}, TEXT, {"type": "null"}]}},
        {"to": {}},
        {"mode": {**TEXT, "enum": ["c", "b", "a"]}},
        {"mode": TEXT},
        {"limit": {"type": "number"}},
        {"more": {"type": "object", "properties": {"inner": TEXT}, "required": ["inner"]}},
        {"required": []},
    ],
)
def test_a_schema_may_grow(changes):
    assert broken(tool(), tool(**changes)) == []


@pytest.mark.parametrize(
    "changes",
    [
        {"to": TEXT},
        {"to": {"type": ["array", "string"], "items": {"type": "integer"}}},
        {"to": {"anyOf": [{**TEXT, "enum": ["user"]}, TEXTS]}},
        {"mode": {**TEXT, "enum": ["a"]}},
        {"limit": None, "most": FIELDS["limit"]},
        {"limit": TEXT},
        {"required": ["to", "limit"]},
        {"required": ["to", "more"], "more": TEXT},
    ],
)
def test_a_schema_may_not_shrink(changes):
    assert len(broken(tool(), tool(**changes))) == 1


@pytest.mark.parametrize(
    ("row", "passes"),
    [
        ({"state": "queued", "left": 2, "reason": "now given", "more": 1}, True),
        ({"state": "waiting", "left": 1, "reason": None}, False),
        ({"state": "queued", "left": "1", "reason": None}, False),
        ({"state": "queued", "left": 1}, False),
    ],
)
def test_an_answer_keeps_its_fields_types_and_words(row, passes):
    then, now = Shapes(), Shapes()
    then.note("log", {"rows": [{"state": "queued", "left": 1, "reason": None}]})
    now.note("log", {"rows": [row]})
    assert (broken(then, now) == []) is passes
