"""Reading an exchange."""

import pytest
from playwright.sync_api import expect

from tests.hud.driver import end_turn
from tests.rig.model import say
from tests.rig.node import message_id

pytestmark = pytest.mark.browser

CODE = "def check(items: list<int>):\n\treturn " + " and ".join(["items"] * 60)
REVIEW = f"# Findings\n\n3. **A race** in `save`\n\n```python\n{CODE}\n```\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
REVIEW += "\n\n".join(f"Paragraph {number}." for number in range(80))
HOSTILE = """<script>document.title = 1</script><img src=x onerror="document.title = 2"><!-- a comment -->

![picture](/picture.png) [script](javascript:alert(1)) [data](data:text/html,x) [file](file:///notes)
[own](call) [bare](//example.test) <javascript:alert(1)> &#x202e; [web](https://example.test/a "a title")

[unused]: https://example.test/hidden

```"><b>
\x1b[2J\u202eevil
```
"""


def test_a_review_is_rendered_keeps_still_has_an_address_and_its_code_is_copied(node, world, a, server, visit):
    asked = node.send(a.id, "Review this. " + world.script(say(REVIEW)))
    hud = visit(server.url, permissions=["clipboard-read", "clipboard-write"])
    hud.press(hud.needs("answer").get_by_role("link", name="Read"))
    for _ in range(2):
        expect(hud.reader.get_by_role("heading", name="Findings")).to_be_visible()
        hud.page.reload()
    expect(hud.reader.locator("ol[start='3'] strong")).to_have_text("A race")
    expect(hud.reader.get_by_role("cell")).to_have_text(["1", "2"])
    assert "monospace" in hud.reader.locator("pre").evaluate("pre => getComputedStyle(pre).fontFamily")
    expect(hud.reader.locator("pre")).to_have_css("white-space", "pre")
    hud.button("Copy").click()
    expect(hud.button("Copied")).to_be_visible()
    assert hud.page.evaluate("navigator.clipboard.readText()") == CODE

    read = hud.reader.get_by_text("Paragraph 50.")
    read.select_text()
    place = read.bounding_box()
    a.call("reply", message_id=asked, text="One more thing.")
    expect(hud.reader.locator(".letter").last).to_contain_text("One more thing.")
    assert read.bounding_box() == place
    assert hud.page.evaluate("getSelection().toString()") == "Paragraph 50."

    hud.page.get_by_role("switch", name="As written").check()
    expect(hud.reader).to_contain_text("3. **A race** in `save`")
    hud.page.keyboard.press("Escape")
    expect(hud.session(a.address)).to_be_visible()
    hud.page.goto(server.url + "#read=m-000000000000")
    expect(hud.page.locator("#reader-fault")).to_contain_text("m-000000000000")


def test_hostile_markdown_stays_text_and_makes_no_request(node, a, server, hud):
    requested = []
    hud.page.on("request", lambda request: requested.append(request.url))
    hud.page.goto(f"{server.url}#read={message_id(a.call('send', to='user', text=HOSTILE))}")
    prose = hud.reader.locator(".prose")

    expect(prose.locator("pre")).to_have_text("␛[2J\\u202eevil")
    for text in (HOSTILE.splitlines()[0], "[script](javascript:alert(1))", "&#x202e;", "example.test/hidden"):
        expect(prose).to_contain_text(text)
    tags = prose.locator("*").evaluate_all("all => all.map((one) => one.localName)")
    assert set(tags) == {"p", "br", "a", "div", "pre", "button"}
    expect(prose.locator("a")).to_have_attribute("href", "https://example.test/a")
    expect(prose.locator("a")).to_have_attribute("rel", "noopener noreferrer")
    assert {*requested} - {server.url + "icon.svg"} == {server.url + "call", server.url + "outline"}

    hud.page.set_viewport_size({"width": 400, "height": 700})
    hud.page.goto(f"{server.url}#read={node.send('user', '> ' * 5000 + 'the end', from_='ci')}")
    expect(prose).to_contain_text("the end")
    for part in ("html", "#sheet"):
        assert hud.page.locator(part).evaluate("element => element.scrollWidth <= element.clientWidth"), part


def test_an_answer_that_is_not_the_last_word_says_so(node, plugin, hud):
    plugin.attach({"id": "polly", "status": "idle"})
    asked = node.send("polly", "Review this.")
    end_turn(plugin, answer="So far", unfinished=True, running="a background shell")
    hud.needs("answer").get_by_role("link", name="Read").click()
    for place in (hud.entry(asked), hud.needs("answer"), hud.reader):
        expect(place).to_contain_text("This answer is unfinished")
        expect(place).to_contain_text("not final: a background shell had not ended")
