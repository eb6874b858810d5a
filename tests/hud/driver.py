"""Runs `xmsg hud` or `xmsg demo`, and reads and drives the page as a person would."""

import http.client
import json
import re
import shutil
import subprocess
import threading
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from playwright.sync_api import Page, expect

from tests.rig.world import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)

# Runs before the page does. It stops every animation at its start, so that a test moves the planes itself.
_HOLD_ANIMATIONS = """{
  const animate = Element.prototype.animate;
  Element.prototype.animate = function (...given) {
    const animation = animate.apply(this, given);
    animation.pause();
    return animation;
  };
}"""
_SEEK = """(flight, share) => {
  const animations = flight.getAnimations({ subtree: true });
  const end = Math.max(...animations.map((one) => one.effect.getComputedTiming().endTime));
  for (const one of animations) share < 1 ? (one.currentTime = share * end) : one.finish();
}"""


def launch(playwright, env):
    """With no GPU, Chromium would emulate one, which is far slower than drawing without."""
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), env=env, args=["--disable-gpu"])


def end_turn(plugin, **trace):
    """The plugin takes its next message, and from then on gives this trace of it to whoever asks."""
    delivery = plugin.expect("deliver")
    plugin.answer(delivery, state="pending")

    def answer():
        with suppress(OSError, ValueError, AssertionError):  # the test is over
            while True:
                plugin.answer(plugin.expect("trace"), state="ended", text=delivery["text"], **trace)

    threading.Thread(target=answer, daemon=True).start()


class Server:
    def __init__(self, node, command="hud", *args, env=None):
        with node.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                ["xmsg", command, "--json", *(args or ["--no-open"])], stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE, stderr=log, env=node.world.environ(env), cwd=node.world.work,
            )  # fmt: skip
        node.world.adopt(self.process)
        with self.process.stdout as output:
            self.printed = json.loads(output.readline())
        self.url = self.printed["url"]
        self.port, self.path = urlsplit(self.url).port, urlsplit(self.url).path

    def request(self, path, body=None, **headers):
        """Returns the status, the body and the headers. A `body` makes it a POST."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, headers)
        with connection.getresponse() as response:
            answer = response.status, response.read().decode(), response.headers
        connection.close()
        return answer


class Point(NamedTuple):
    x: float
    y: float


def centre(locator):
    box = locator.bounding_box()
    return Point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


class Hud:
    def __init__(self, page: Page, url: str):
        self.page = page
        page.add_init_script(_HOLD_ANIMATIONS)
        self.confirmations, self.confirms = [], True  # what the page has asked, and the person's answer
        page.on("dialog", self._answer)
        page.goto(url)
        expect(page.locator("body")).to_have_attribute("data-standing", re.compile("."))
        self.flights = page.locator(".flight")
        self.threads = page.locator(".thread")
        self.reader = page.locator("#reader")
        self.banners = page.locator("#banners")
        self.draft, self.to = page.get_by_label("Text"), page.get_by_label("To", exact=True)

    def _answer(self, dialog):
        self.confirmations.append(dialog.message)
        if self.confirms:
            dialog.accept()
        else:
            dialog.dismiss()

    def needs(self, kind=""):
        return self.page.locator(".need:not(.done)" + (f'[data-kind="{kind}"]' if kind else ""))

    def point_away(self):
        self.page.locator("h1").hover()

    def search(self, words):
        self.page.get_by_label("Search").fill(words)
        self.page.keyboard.press("Enter")

    def session(self, address):
        return self.page.locator(f'.session[data-address="{address}"]')

    def place(self, address):
        return centre(self.session(address).locator(".mark"))

    def entry(self, message_id):
        return self.page.locator(f'.entry[data-id="{message_id}"]')

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def flight(self, kind, sender, receiver):
        """Waits until this is the only one in the air."""
        flight = self.page.locator(f'.flight[data-kind="{kind}"][data-from="{sender}"][data-to="{receiver}"]')
        expect(flight).to_have_count(1)
        expect(self.flights).to_have_count(1)
        return flight

    def seek(self, flight, share):
        flight.evaluate(_SEEK, share)

    def plane_at(self, flight, share):
        self.seek(flight, share)
        return centre(flight.locator(".plane"))

    def land(self, flight):
        self.seek(flight, 1)
        expect(flight).to_have_count(0)

    def tab_to(self, locator):
        """Presses Tab, and nothing else, until the focus is there."""
        expect(locator).to_be_visible()

        def has_focus():
            self.page.keyboard.press("Tab")
            return locator.evaluate("element => element === document.activeElement")

        assert any(has_focus() for _ in range(500)), f"Tab does not reach {locator}"

    def press(self, locator, key="Enter"):
        self.tab_to(locator)
        self.page.keyboard.press(key)
