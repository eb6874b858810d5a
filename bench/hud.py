"""How smooth the HUD stays under load. As root from the top of the checkout, after scripts/test has run once:

    PATH=$PWD/.venv-test/bin:$PATH tests/rig/sandbox python3 bench/hud.py

First a long answer is opened in the reader. Then scripted sessions write to each other at random through a real daemon,
while Chromium shows the page.
"""

import argparse
import asyncio
import itertools
import multiprocessing
import os
import random
import statistics
import sys
import time
from importlib import resources
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from playwright.sync_api import Page, sync_playwright

from tests.hud.driver import Server, launch
from tests.rig.node import Node
from tests.rig.world import World
from xmsg.hud.demo.agents import Agent, Troupe, Turn
from xmsg.hud.line import Daemon

_HARNESSES = ("claude", "codex", "dsh", "antigravity", "terminal")
_REPOSITORIES = 7
_TURN = 0.3  # seconds that a message keeps its receiver busy
_WARM_UP = 3  # seconds
_LONG_ANSWER = 250_000  # bytes
_OPENINGS = 5
# From the click until the frame after the one that has the answer in it.
_TIME_TO_OPEN = """async (link) => {
  const [began, frame] = [performance.now(), () => new Promise(requestAnimationFrame)];
  link.click();
  while (!document.querySelector("#reader .code")) await frame();
  await frame();
  return performance.now() - began;
}"""
_FRAME_TIMES = """(seconds) => new Promise((resolve) => {
  const times = [];
  requestAnimationFrame(function frame(time) {
    times.push(time);
    time - times[0] < seconds * 1000 ? requestAnimationFrame(frame) : resolve(times);
  });
})"""


async def crowd(socket: Path, options: argparse.Namespace, talking: Event, delivered: Synchronized) -> None:
    async def take_turn(_troupe: Troupe, _turn: Turn) -> None:
        delivered.value += 1
        await asyncio.sleep(_TURN)

    agents = [
        Agent(_HARNESSES[n % len(_HARNESSES)], f"s{n}", f"Task number {n}", f"/projects/project-{n % _REPOSITORIES}")
        for n in range(options.sessions)
    ]
    troupe, chance = Troupe(Daemon(str(socket)), agents, take_turn), random.Random(0)

    async with troupe.attached(), asyncio.TaskGroup() as sends:
        await asyncio.to_thread(talking.wait)
        began = time.monotonic()
        for count in itertools.count():
            await asyncio.sleep(began + count / options.rate - time.monotonic())
            sender, receiver = chance.sample(agents, 2)
            sends.create_task(troupe.call(sender.id, "send", to=receiver.id, text="A few words. " * 10, fyi=True))


def measure(name: str, page: Page, seconds: float, delivered: Synchronized) -> float:
    """Prints a row, and returns its frames a second. CPU is timed apart, since counting frames makes work."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy() -> float:
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(one["value"] for one in metrics if one["name"] == "TaskDuration")

    began, sent_before, busy_before = time.monotonic(), delivered.value, busy()
    page.wait_for_timeout(seconds * 1000)
    share = (busy() - busy_before) / (time.monotonic() - began)
    gaps = [later - earlier for earlier, later in itertools.pairwise(page.evaluate(_FRAME_TIMES, seconds))]
    rate, frames = (delivered.value - sent_before) / (time.monotonic() - began), 1000 / statistics.mean(gaps)
    median, slow = statistics.median(gaps), statistics.quantiles(gaps, n=20)[-1]
    print(f"| {name} | {rate:.0f} | {frames:.0f} | {median:.0f} ms | {slow:.0f} ms | {share:.0%} |", flush=True)
    return frames


def measure_reader(node: Node, page: Page) -> None:
    review = (resources.files("xmsg.hud.demo") / "review.md").read_text() + "\n"
    node.call("inbox", from_="reviewer")
    answer = (review * (_LONG_ANSWER // len(review) + 1))[:_LONG_ANSWER]
    node.call("reply", from_="reviewer", message_id=node.send("reviewer", "Review this."), text=answer)
    times = []
    for _ in range(_OPENINGS):
        times.append(page.locator(".need").get_by_role("link", name="Read").evaluate(_TIME_TO_OPEN))
        page.keyboard.press("Escape")
        page.locator("#reader").wait_for(state="hidden")
    node.call("dismiss")
    median, slowest = statistics.median(times), max(times)
    print(f"A {len(answer) // 1000} kB answer opens in {median:.0f} ms (median), and {slowest:.0f} ms at most.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sessions", type=int, default=100)
    parser.add_argument("--rate", type=float, default=50, help="messages a second")
    parser.add_argument("--seconds", type=float, default=10, help="for each measurement")
    parser.add_argument("--screenshot", type=Path, help="save a picture of the busy page here")
    options = parser.parse_args()
    fork = multiprocessing.get_context("fork")
    talking, delivered = fork.Event(), fork.Value("i")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start\n")
    with World() as world:
        node = Node(world, passes=0).start()
        agents = fork.Process(target=lambda: asyncio.run(crowd(node.socket, options, talking, delivered)), daemon=True)
        agents.start()
        with sync_playwright() as playwright:
            browser = launch(playwright, world.env)
            page = browser.new_page(viewport={"width": 1360, "height": 800})
            page.goto(Server(node).url)
            page.get_by_text(f"{options.sessions} sessions").wait_for()
            measure_reader(node, page)
            print("| | Delivered a second | Frames a second | Median frame | 95th percentile | Main thread busy |")
            print("|---|---|---|---|---|---|")
            page.wait_for_timeout(_WARM_UP * 1000)
            still = measure("Still", page, options.seconds, delivered)
            talking.set()
            page.wait_for_timeout(_WARM_UP * 1000)
            busy = measure("Busy", page, options.seconds, delivered)
            print(f"\nThe busy page keeps {busy / still:.0%} of the still page's frame rate.")
            if options.screenshot:
                page.screenshot(path=options.screenshot)
        agents.kill()


if __name__ == "__main__":
    main()
