"""The review page on a million people, in Chromium: how soon the next pair shows, and how long an update takes."""

import csv
import time
from statistics import median

import numpy as np
import psutil
from playwright.sync_api import expect

from benchmarks.harness import SMALL, benchmark, best_s, made_input
from tests.review.rig import Tab, chromium, review

ROWS, ANSWERS = (20_000, 12) if SMALL else (1_000_000, 50)
READING_S = 1.0
# From the key to the frame after the new pair is in the page.
TIMER = """() => {
  window.waits = [];
  addEventListener("keydown", (event) => { window.pressed = event.timeStamp; }, true);
  new MutationObserver(() => requestAnimationFrame(() => waits.push(performance.now() - pressed)))
    .observe(document.body, { childList: true });
}"""


def main() -> None:
    with benchmark(f"Review, {ROWS:,} people") as (table, scratch), chromium() as browser:
        people = made_input("people", "--rows", ROWS)
        with people.with_suffix(".truth.csv").open() as file:
            truth = {row["id"]: row["entity"] for row in csv.DictReader(file)}
        expect.set_options(timeout=300_000)
        began_s = time.perf_counter()
        with review(people, id="id", labels=scratch / "labels.csv") as running:
            tab = Tab(browser.new_context(), running.address)
            table.time("from the command to the first pair", time.perf_counter() - began_s)
            tab.evaluate(TIMER)
            for _ in range(ANSWERS):
                time.sleep(READING_S)
                tab.answer(truth)
            waits_s = np.array(tab.evaluate("waits")) / 1000
            table.time(f"from a key to the next pair, relearning included; median of {ANSWERS}", median(waits_s), 0.1)
            table.time("... 95th percentile", np.quantile(waits_s, 0.95), 0.1)
            tab.settled()
            began_s = time.perf_counter()
            tab.answer(truth)
            assert tab.request.get(running.address + "recipe.toml", timeout=300_000).ok  # which waits for the job
            table.time("from an answer to every row clustered again", time.perf_counter() - began_s, 3)
            for what, path in (("the first search", "clusters?q=smith"), ("another", "clusters?q=jones")):
                table.time(what, best_s(lambda path=path: tab.go(path), 1))
            table.row("memory", f"{psutil.Process(running.process.pid).memory_info().rss >> 20:,} MB")


if __name__ == "__main__":
    main()
