"""The reader of a record's last rows."""

import json
from dataclasses import dataclass

from xmsg.harnesses.records import Tail


@dataclass
class Last(Tail):
    prompt: str = ""
    status: str = ""

    def fields_of(self, row):
        return {key: row[key] for key in ("prompt", "status") if key in row}


def line(**row):
    return json.dumps(row).encode() + b"\n"


def test_a_long_row_that_was_half_written_is_read_once_it_is_whole(tmp_path):
    file, tail, long = tmp_path / "record", Last(), line(prompt="second", padding="x" * 500_000)
    for content, expected in (
        (line(prompt="first", status="idle") + long[:-1], ("first", "idle")),
        (b"\nnot json\n" + line(status="busy"), ("second", "busy")),
    ):
        with file.open("ab") as record:
            record.write(content)
        tail.catch_up(file)
        assert (tail.prompt, tail.status) == expected


def test_a_record_that_is_missing_or_was_cut_short(tmp_path):
    file, tail = tmp_path / "record", Last()
    tail.catch_up(file)
    assert tail.prompt == ""
    for prompts in (["one", "two"], ["three"]):
        file.write_bytes(b"".join(line(prompt=prompt) for prompt in prompts))
        tail.catch_up(file)
        assert tail.prompt == prompts[-1]
