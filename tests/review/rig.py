"""A running review, and a tab on it."""

import csv
import random
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from samegrain.tables.write import write_table
from tests.auto.samples import people
from tests.support.daemons import program
from tests.support.services import Running

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script> {{ 7*7 }}'
AWKWARD = [
    ["ليلى", "الخطيب", "1984-03-09", "شارع الحمرا ١٢، الطابق الثالث", "بيروت", ""],
    ["ليلا", "الخطيب", "", "شارع الحمرا ١٢", "بيروت", ""],
    ["zeno", "longwinded", "1971-07-07", "a very long road " * 60 + "x" * 300, MARKUP, "(555) 010-2222"],
    ["zeno", "longwinded", "1971-07-07", "a very long road " * 60, MARKUP, "(555) 010-2222"],
    [""] * 6,
]


def write_people(path, count=250):
    """Households with many gaps, so that some pairs are in doubt. Gives the entity of each id."""
    table, entities = people(count, household=2)
    rng = random.Random(2)
    rows = [{name: "" if rng.random() < 0.3 else value for name, value in row.items()} for row in table.to_pylist()]
    rows += [dict(zip(table.column_names, values, strict=True)) for values in AWKWARD]
    ids = [*(f"p{at}" for at in range(len(table))), "rtl1", "rtl2", "long1", "long<b>&2", "empty"]
    write_table(table.from_pylist([{"id": id, **row} for id, row in zip(ids, rows, strict=True)]), path)
    return dict(zip(ids, [*entities.tolist(), -1, -1, -2, -2, -3], strict=True))


def _executable():
    for name in ("chromium-browser", "google-chrome"):
        with suppress(AssertionError):
            return program(name)
    return program("chromium")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=_executable(), args=[only_loopback])


def review(*arguments, **flags):
    return Running("review", *arguments, no_browser=True, **{"reviewer": "tester"} | flags)


def saved(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return [*csv.DictReader(file)]


class Tab:
    def __init__(self, context, address):
        self.page, self.address = context.new_page(), address
        self.go()

    def __getattr__(self, name):
        return getattr(self.page, name)

    def go(self, path=""):
        self.page.goto(self.address + path)

    @property
    def pair(self):
        return tuple(self.page.locator(".pair thead th").all_text_contents())

    def posting(self, act):
        """Do something that posts a form, and wait for the next screen."""
        self.page.evaluate("document.getElementById('screen').dataset.old = 1")
        act()
        expect(self.page.locator("#screen[data-old], [aria-busy]")).to_have_count(0)

    def key(self, key):
        self.posting(lambda: self.page.keyboard.press(key))

    def press(self, name, within=None):
        self.posting((within or self.page).get_by_role("button", name=name).first.click)

    def answer(self, truth):
        pair = self.pair
        self.key("y" if len({truth[key.rpartition(":")[2]] for key in pair}) == 1 else "n")
        return pair

    def settled(self):
        expect(self.page.get_by_role("status")).to_have_text("Saved, and up to date.")

    def members(self):
        return set(self.page.locator("#members tbody th").all_text_contents())

    def fetch(self, name, path):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=name, exact=True).click()
        started.value.save_as(path)
        return Path(path)
