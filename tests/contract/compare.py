"""The one comparison, and how schemas and answers are written down for it."""

ANY = "(any)"  # accepts every value
REQUIRED = "(required)"  # the one list that may shrink, and may not grow
# Programs branch on the values of these fields, so the values are kept as well as their type.
_WORDS = {
    "ended",
    "error",
    "event",
    "kind",
    "outcome",
    "purpose",
    "recipient_status",
    "source",
    "state",
    "status",
    "via",
}


def broken(then, now, path=""):
    """A line for each part of `then` that `now` no longer contains."""
    if now == ANY:
        return []
    if isinstance(then, dict) and isinstance(now, dict):
        faults = [
            f"{path}: {name} is now required" for name in set(now.get(REQUIRED, [])) - set(then.get(REQUIRED, []))
        ]
        for key in sorted(then.keys() - {REQUIRED}):
            faults += broken(then[key], now[key], f"{path}/{key}") if key in now else [f"{path}/{key} is gone"]
        return faults
    if isinstance(then, list) and isinstance(now, list):
        return [f"{path}: {item} is gone, leaving {now}" for item in then if item not in now]
    return [] if then == now else [f"{path} was {then} and is {now}"]


def accepted(schema, root=None):
    """What a JSON schema accepts, by type, however it is spelt."""
    root = root or schema
    if not isinstance(schema, dict):
        return ANY
    if "$ref" in schema:
        return accepted(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        beside = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
        parts = [accepted(beside | branch, root) for branch in branches]
        return ANY if ANY in parts else {kind: values for part in parts for kind, values in part.items()}
    if not (kinds := schema.get("type")):
        return ANY
    found = {}
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        if kind == "array":
            found[kind] = accepted(schema.get("items"), root)
        elif kind == "object" and "properties" in schema:
            found[kind] = {name: accepted(field, root) for name, field in schema["properties"].items()}
            found[kind][REQUIRED] = sorted(schema.get("required", []))
        elif kind == "object":
            found[kind] = accepted(schema.get("additionalProperties"), root)
        else:
            found[kind] = [schema["const"]] if "const" in schema else schema.get("enum", ANY)
    return found | ({"integer": found["number"]} if "number" in found else {})


class Shapes(dict):
    """For each subject, the fields seen in it and their types. A field seen only as null need only be there."""

    def note(self, subject, value, path=""):
        seen = self.setdefault(subject, {})
        facts = set(seen.get(path, []))
        if isinstance(value, dict) and not path.endswith(".inputSchema"):  # `accepted` reads those
            for key, field in value.items():
                self.note(subject, field, f"{path}.{'*' if path == '.chains' else key}")
        elif isinstance(value, list):
            for item in value:
                self.note(subject, item, f"{path}[]")
        elif isinstance(value, str) and path.rpartition(".")[2] in _WORDS:
            facts.add(f"={value}")
        if path:
            seen[path] = sorted(facts if value is None else facts | {type(value).__name__})
        return value
