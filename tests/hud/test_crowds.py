"""Thirty sessions, with titles that are hard to tell apart."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

# What fits in each part of a name, letter by letter.
SEEN = """(names) => names.map((name) => [...name.querySelectorAll("span:not([hidden])")].map((part) => {
  const [range, { right }, text] = [new Range(), part.getBoundingClientRect(), part.firstChild];
  range.setStart(text, 0);
  let end = text.length;
  while ((range.setEnd(text, end), end && range.getBoundingClientRect().right > right + 1)) end -= 1;
  return range.toString() + (end < text.length ? "…" : "");
}).join(""))"""


def test_a_crowd_can_be_told_apart_reached_by_keyboard_and_read_on_a_phone(node, plugin, hud):
    long = "Implement the billing service migration"
    titles = [*(f"{long} for region {number}" for number in range(24)), f"{long}, part 1", f"{long}, part 2"]
    sessions = [{"id": f"s{number}", "title": title} for number, title in enumerate([*titles, "Gus"])]
    sessions += [{"id": name, "title": "Review", "cwd": f"/{name}"} for name in ("shop", "blog")]
    plugin.attach(*({**one, "status": "busy"} for one in [*sessions, {"id": "s30", "title": "Review", "cwd": "/x"}]))
    for number in range(25):
        plugin.call("send", "s26", to=f"s{24 - number}", text="hello", fyi=True)
    expect(hud.threads).to_have_count(25)

    hud.page.locator("h1").click()
    for _ in range(4):  # Stop, the sessions, To, the draft
        hud.page.keyboard.press("Tab")
    expect(hud.draft).to_be_focused()

    options = hud.to.locator("option").all_text_contents()
    assert len(set(options)) == len(options) == 32
    assert "shop: Review · bird" in options
    for size in ({"width": 1200, "height": 800}, {"width": 400, "height": 700}):
        hud.page.set_viewport_size(size)
        assert len(set(hud.page.locator(".group:not(.person) .title").evaluate_all(SEEN))) == 30
        short, long = hud.threads.first.locator(".party bdi").evaluate_all(SEEN)
        assert (short, long[:9], long[-8:]) == ("Gus", "Implement", "region 0")
    expect(hud.threads.nth(2)).to_be_in_viewport(ratio=0.9)

    hud.page.reload()
    hud.tab_to(hud.page.locator(".session").first)
    hud.page.keyboard.press("End")
    expect(hud.page.locator(".session").last).to_be_focused()


def test_similar_titles_are_whole_where_they_fit(plugin, hud):
    titles = ["Add rate limiter", "Add rate limiting"]
    plugin.attach(*({"id": f"s{number}", "title": title, "status": "idle"} for number, title in enumerate(titles)))
    names = hud.page.locator(".group:not(.person) .title")
    expect(names).to_have_text(titles)
    assert names.evaluate_all(SEEN) == titles
