"""The page, in Chromium."""

import shlex
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from samegrain.client import connect
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.auto.samples import f1
from tests.review.rig import MARKUP, review, saved
from tests.support.services import samegrain

LABELS = "people.labels.csv"


def repeats(tab):
    """Whether the command that is shown writes the result that is downloaded."""
    tab.go("download")
    downloaded = tab.fetch("CSV", "downloaded.csv")
    samegrain(*shlex.split(tab.locator("#command").text_content())[1:])
    return downloaded.read_bytes() == Path("result.csv").read_bytes()


def quality(path, truth):
    rows = saved(path)
    return f1([int(row["cluster_id"]) for row in rows], [truth[row["id"]] + 3 for row in rows])


def test_answers_by_key_improve_the_result_that_is_downloaded_and_repeated(open_tab, truth):
    samegrain("dedupe", "people.csv", "--id", "id", "-o", "before.csv")
    with review("people.csv", id="id") as running:
        tab = open_tab(running)
        assert tab.locator(".reason.for, .reason.against").count() and "chance of" in tab.inner_text(".verdict")
        expect(tab.locator("#outlook")).to_contain_text("still help")
        asked = [tab.answer(truth) for _ in range(25)]
        tab.key("s")
        assert len({*asked, tab.pair}) == 26 and {row["match"] for row in saved(LABELS)} == {"yes", "no", "not sure"}
        assert sum(map(int, tab.locator("#tally dd").all_text_contents())) == 26
        tab.settled()
        assert int(tab.inner_text("#merged")) + int(tab.inner_text("#parted")) > 0
        tab.get_by_role("link", name="See the clusters that they changed").click()
        expect(tab.locator("article").first).to_be_visible()

        assert repeats(tab) and quality("result.csv", truth) > quality("before.csv", truth)
        assert read_table(tab.fetch("Excel", "result.xlsx")).num_rows == len(truth)
        files = "--recipe", tab.fetch("recipe.toml", "r.toml"), "--labels", tab.fetch("labels.csv", "l.csv")
        samegrain("dedupe", "people.csv", "--id", "id", *files, "-o", "replayed.csv")
        assert Path("replayed.csv").read_bytes() == Path("result.csv").read_bytes()
        assert running.stop() == 0


def test_no_answer_is_lost_to_a_reload_another_tab_or_kill_9(open_tab, truth):
    with review("people.csv", id="id") as running:
        one, other = open_tab(running), open_tab(running)
        first = one.pair
        one.key("y")
        other.key("n")  # on the same pair
        expect(other.get_by_role("alert")).to_contain_text("had been answered “yes”")
        second = other.answer(truth)
        one.reload()
        third = one.answer(truth)
        one.key("u")
        assert one.pair == third
        one.key("u")  # its own first answer, and not the other tab's later one
        assert one.pair == first and [{row["left_id"], row["right_id"]} for row in saved(LABELS)] == [{*second}]
        one.key("n")
        running.kill()
        one.keyboard.press("y")
        expect(one.get_by_role("alert")).to_contain_text("not saved")
    with review("people.csv", id="id") as running:
        tab = open_tab(running)
        assert tab.pair not in (first, second)
        tab.keyboard.press("6")
        expect(tab.locator("tbody tr")).to_have_count(2)
        expect(tab.locator("tbody tr").first).to_contain_text("tester")
        tab.press("Withdraw")
        assert [{row["left_id"], row["right_id"]} for row in saved(LABELS)] == [{*second}]


def test_a_check_gives_intervals_and_changes_nothing_until_asked(open_tab, truth):
    with review("people.csv", id="id") as running:
        tab = open_tab(running)
        tab.go("check")
        assert not tab.locator(".verdict, .reason.for, .reason.against").count()
        asked = [tab.answer(truth) for _ in range(20)]
        tab.key("u")
        assert tab.answer(truth) == asked[-1] and all(row["stands_for"] for row in saved(LABELS))
        for name in ("#precision", "#recall"):
            expect(tab.locator(name)).to_contain_text("probably between")
        expect(tab.locator("#estimate")).to_contain_text("never put forward")
        summary = samegrain("dedupe", "people.csv", "--id", "id", "--labels", LABELS, "-o", "checked.csv").stderr
        samegrain("dedupe", "people.csv", "--id", "id", "-o", "plain.csv")
        assert "From 20 random pairs" in summary and saved("checked.csv") == saved("plain.csv")
        tab.go("threshold?threshold=0.99")
        tab.press("Apply")
        tab.go("check")
        expect(tab.locator("#estimate")).to_contain_text("20 earlier answers can no longer measure it")
        expect(tab.locator("#precision b")).to_have_text("?")
        tab.press("Use these answers as corrections")
        assert [row["stands_for"] for row in saved(LABELS)] == [""] * 20


def test_clusters_are_searched_split_and_merged(open_tab, truth):
    with review("people.csv", id="id") as running:
        tab = open_tab(running)
        tab.go("clusters")
        weakest = [int(own.locator("td.figure").first.inner_text()[:2]) for own in tab.locator("article").all()[:5]]
        with tab.expect_navigation():
            tab.get_by_label("Order").select_option("large")
        sizes = [int(text.split()[0]) for text in tab.locator("article h2 span").all_text_contents()]
        assert weakest == sorted(weakest) and sizes == sorted(sizes, reverse=True) and sizes[0] > 2

        tab.keyboard.press("/")
        tab.keyboard.type("ZÉNO longwind")
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        expect(tab.locator("article")).to_have_count(1)
        tab.locator("article a").click()
        expect(tab.locator("#golden")).to_contain_text(MARKUP)
        assert tab.members() == {"long1", "long<b>&2"} and tab.locator("mark").all_text_contents() == ["x" * 300]
        tab.press("Split off long1")
        tab.settled()
        assert tab.members() == {"long<b>&2"}

        for text in ("long1", "rtl1"):
            tab.get_by_role("link", name="Merge with another").click()
            tab.get_by_role("searchbox").fill(text)
            with tab.expect_navigation():
                tab.keyboard.press("Enter")
            tab.press("Merge with this")
            tab.settled()
        assert tab.members() >= {"long1", "long<b>&2", "rtl1"}
        tab.key("u")
        tab.settled()
        assert tab.members() == {"long1", "long<b>&2"} and [row["match"] for row in saved(LABELS)] == ["yes"]


def test_kinds_rules_and_the_threshold_are_changed_and_kept(open_tab, truth):
    with review("people.csv", id="id", missing="town=tbd", threshold=0.4) as running:
        tab = open_tab(running)
        tab.go("columns")
        born, phone = tab.get_by_role("form", name="born"), tab.get_by_role("form", name="phone")
        expect(born).to_contain_text("Read as a date")
        born.get_by_label("It holds").select_option("birth-date")
        born.get_by_label("Rule").select_option("must_agree")
        tab.press("Apply", born)
        expect(born).to_contain_text("Read as a date of birth")
        phone.get_by_label("Rule").select_option("ignore")
        tab.press("Apply", phone)
        expect(phone).to_contain_text("Not compared")

        tab.go("threshold")
        before = int(tab.inner_text("#cluster-count"))
        tab.get_by_role("slider").press("End")
        expect(tab.locator("#effect")).to_contain_text("99% would part about")
        expect(tab.locator("#effect article").first).to_be_visible()
        tab.press("Apply")
        after = int(tab.inner_text("#cluster-count"))
        assert after > before and repeats(tab)
    with review("people.csv", "--missing=given=zzz", id="id", missing="town=tbd", threshold=0.4) as running:
        tab = open_tab(running)
        tab.go("download")
        flags = "--threshold 0.99 --kind born=birth-date --must-agree born --ignore phone --missing town=tbd"
        flags += " --missing given=zzz"
        assert int(tab.inner_text("#cluster-count")) == after and flags in tab.inner_text("#command")


def test_values_stay_text_and_every_screen_fits_a_tablet_and_a_laptop(open_tab, truth):
    long = quote("long<b>&2")
    pairs = [f"?left=long1&right={long}", "?left=rtl1&right=rtl2", "?left=empty&right=p1"]
    others = ["check", "clusters?q=zeno", f"cluster?record={long}", "cluster?record=empty", "columns", "download"]
    with review("people.csv", id="id") as running:
        tab = open_tab(running)
        for width in (768, 1280):
            tab.set_viewport_size({"width": width, "height": 720})
            for path in (*pairs, *others, "threshold?threshold=0.9", "answers", f"clusters?q={quote(MARKUP)}"):
                tab.go(path)
                assert tab.evaluate("document.documentElement.scrollWidth") <= width, path
                assert tab.locator("main section").count() and not tab.locator("main img, main script").count(), path
        tab.go(pairs[0])
        expect(tab.locator(".pair")).to_contain_text(MARKUP)
        expect(tab.get_by_role("button", name="Yes")).to_be_in_viewport()
        tab.go(pairs[1])
        assert tab.locator(".pair td[dir]").first.evaluate("own => getComputedStyle(own).direction") == "rtl"


@pytest.mark.parametrize("files", [2, 3])
def test_linked_files_are_reviewed_on_a_server(open_tab, truth, server, files):
    table, names = read_table("people.csv"), [f"part {at}.csv" for at in range(files)]
    for at, name in enumerate(names):
        write_table(table[at::files].rename_columns({"family": f"surname{at}"}), name)
    with review(*names, id="id", server=server, labels="answers.csv") as running:
        tab = open_tab(running)
        expect(tab.locator(".pair")).to_contain_text("surname0 / surname1")
        for _ in range(5):
            tab.answer(truth)
        tab.go("clusters?order=large")
        tab.locator("article a").first.click()
        expect(tab.locator("#members")).to_be_visible()
        before = tab.members()
        tab.press("Split off")
        tab.settled()
        assert tab.members() < before and repeats(tab)


def test_a_dataset_stores_who_decided_and_retrains_only_after_showing_the_churn(open_tab, truth, server):
    name, table = "reviewed", read_table("people.csv")
    with connect(server) as sg:
        sg.datasets.create(name)
        sg.dedupe(table[::2], id="id", dataset=name, source="crm")
        sg.dedupe(table[1::2].rename_columns({"town": "city"}), id="id", dataset=name, source="web")
        with review(dataset=name, server=server, reviewer="night shift") as running:
            tab = open_tab(running)
            asked = [tab.answer(truth) for _ in range(4)]
            tab.key("u")
            tab.key("s")
            log = sg.datasets.decision_log(name)
            assert [{f"{key.source}:{key.id}" for key in (own.first, own.second)} for own in log] == [
                {*pair} for pair in asked[:3]
            ]
            assert all(own.reviewer == "night shift" and own.principal and own.time.seconds for own in log)
            assert [row["match"] for row in saved(f"{name}.dataset.labels.csv")] == ["not sure"]

            tab.go("clusters?q=zeno")
            tab.locator("article a").click()
            entity = sg.datasets.entity(name, tuple(tab.locator("#members tbody th").first.inner_text().split(":")))
            expect(tab.locator("h1")).to_contain_text(str(entity.entity_id))
            expect(tab.locator("#golden")).to_contain_text(entity.golden["phone"])

            before = sg.datasets.export(name)["entity_id"].to_numpy()
            tab.go("threshold?threshold=0.99")
            tab.press("Preview")
            assert (sg.datasets.export(name)["entity_id"].to_numpy() == before).all()
            sg.dedupe(table, id="id", dataset=name, source="shop")
            before = sg.datasets.export(name)["entity_id"].to_numpy()
            tab.press("Retrain, and accept")
            expect(tab.get_by_role("alert")).to_contain_text("has changed since that preview")
            shown = int(tab.inner_text("#churn b"))
            tab.press("Retrain, and accept")
            assert (sg.datasets.export(name)["entity_id"].to_numpy() != before).sum() == shown > 0
            assert repeats(tab)
