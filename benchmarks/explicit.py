"""The explicit mode beside RapidFuzz: the skew scenarios, each scorer and clustering, long and non-Latin text."""

import functools
import os
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Jaro, JaroWinkler, Levenshtein

from benchmarks.harness import PEER_PYTHON, SAMEGRAIN, SMALL, Table, benchmark, best_s, duration, made_input, run
from samegrain.client import connect
from samegrain.local import start
from samegrain.matching.explicit.resolve import warm_up
from samegrain.matching.options import CLUSTERINGS, KERNEL_SCORERS, RAPIDFUZZ_SCORERS
from samegrain.matching.pipeline import SerialRunner
from tests.support.services import SHARED, up

SCENARIOS = ["equal", "mild_skew", "medium_skew", "heavy_skew"]
HEAVY_SKEW_TARGETS = {("jaro", 0.7): 2, ("jaro_winkler", 0.9): 8}
SCREENED_TARGETS = {"wratio": 4, "token_set_ratio": 4, "partial_ratio": 4}
REPEATS = 1 if SMALL else 2
SHRINK = 10 if SMALL else 1
STRIP_ROWS = 256
DISTANCES = {
    "jaro": Jaro.similarity,
    "jaro_winkler": JaroWinkler.similarity,
    "levenshtein": Levenshtein.normalized_similarity,
}


def rapidfuzz_pairs(texts: list[str], scorer: str, threshold: float) -> set[tuple[int, int]]:
    """The upper triangle in strips on every core, as the peer script does it."""
    function = DISTANCES.get(scorer) or getattr(fuzz, scorer.replace("wratio", "WRatio"))
    top, pairs = 1 if scorer in DISTANCES else 100, set()
    options = {"scorer": function, "score_cutoff": top * (threshold - 1e-5), "dtype": np.float64, "workers": -1}
    for first in range(0, len(texts), STRIP_ROWS):
        scores = process.cdist(texts[first : first + STRIP_ROWS], texts[first:], **options)
        pairs.update(map(tuple, (np.argwhere(scores >= top * (threshold - 1e-9)) + first).tolist()))
    return {(left, right) for left, right in pairs if left < right}


def check(table: Table, what: str, same: bool) -> None:
    table.row(what, "identical" if same else "different", "", "identical", same)


def command(source: Path, out: Path, scorer: str, threshold: float) -> list[object]:
    options = ["--id", "id", "--on", "description", "--raw", "--block", "block", "--clustering", "components"]
    return [SAMEGRAIN, "dedupe", source, "-o", out, *options, "--scorer", scorer, "--threshold", threshold]


def first_of_each_cluster(path: Path) -> list[str]:
    return pl.read_csv(path).select(pl.col("id").first().over("cluster_id"))["id"].to_list()


def scenario_file(name: str, scratch: Path) -> Path:
    path = made_input("products", "--scenario", name)
    if not SMALL:
        return path
    pl.read_csv(path, infer_schema=False).head(5_000).write_csv(scratch / "small.csv")
    return scratch / "small.csv"


def scenarios(table: Table, scratch: Path, server: str) -> None:
    ours, theirs, served, listed = (scratch / f"{name}.csv" for name in ("ours", "theirs", "served", "pairs"))
    for name in SCENARIOS[-1:] if SMALL else SCENARIOS:
        source = scenario_file(name, scratch)
        largest = max(pl.read_csv(source, infer_schema=False).partition_by("block"), key=len)
        position = {record: at for at, record in enumerate(largest["id"])}
        for (scorer, threshold), target in HEAVY_SKEW_TARGETS.items():
            what, judged = f"{name}, {scorer} {threshold}", name == "heavy_skew" and not SMALL
            run(*command(source, ours, scorer, threshold), "--pairs", listed)
            cost = run(*command(source, ours, scorer, threshold), repeats=REPEATS if judged else 1)
            peer = run(PEER_PYTHON, SHARED / "peers/rapidfuzz_blocks.py", source, theirs, scorer, threshold)
            table.versus(what, cost.seconds, "RapidFuzz", peer.seconds, target if judged else None)
            pairs = {(position[a], position[b]) for a, b, _ in pl.read_csv(listed).iter_rows() if a in position}
            same_pairs = pairs == rapidfuzz_pairs(largest["description"].to_list(), scorer, threshold)
            same_clusters = first_of_each_cluster(ours) == first_of_each_cluster(theirs)
            check(table, f"{what}: clusters, and the largest block's pairs", same_pairs and same_clusters)
            if name != "heavy_skew":
                continue
            memory = f"{cost.peak_mb:.0f} MB", f"RapidFuzz {peer.peak_mb:.0f} MB"
            table.row(f"{what}: peak memory", *memory, "under 1 GB", cost.peak_mb < 1000)
            remote_s = run(*command(source, served, scorer, threshold), "--server", server, repeats=REPEATS).seconds
            ratio = remote_s / cost.seconds
            figure = f"{duration(remote_s)} ({ratio:.2f}x embedded)"
            table.row(f"{what}: --server", figure, "", "at most 1.3x", ratio <= 1.3 or not judged)
            check(table, f"{what}: output through --server", served.read_bytes() == ours.read_bytes())


def small_runs(table: Table, scratch: Path) -> None:
    out, identical = scratch / "out.csv", scratch / "identical.csv"
    thousand = [SAMEGRAIN, "dedupe", made_input("products", "--rows", 1000), "-o", out]
    options = ["--on", "description", "--scorer", "jaro_winkler", "--threshold", 0.9]
    with mock.patch.dict(os.environ, dict.fromkeys(["SAMEGRAIN_KERNEL_CACHE", "XDG_CACHE_HOME"], f"{scratch}/cold")):
        table.time("1,000 rows, the first run ever", run(*thousand, *options).seconds, 20)
    table.time("1,000 rows", run(*thousand, *options, repeats=REPEATS + 1).seconds, 1.5)
    identical.write_text("description\n" + "the same line\n" * 200_000)
    table.time("200,000 identical rows", run(SAMEGRAIN, "dedupe", identical, "-o", out, *options).seconds, 5)


def scorers(table: Table, sg, texts: list[str]) -> None:
    """`sg.dedupe` on one block, clustering included, beside the bare `cdist` loop in this process."""
    # One character for another, so that the scores stay what they were.
    characters = sorted(set("".join(texts)) - {" "})
    to_chinese = str.maketrans({character: chr(0x4E00 + 131 * at) for at, character in enumerate(characters)})
    kinds = {
        "titles": texts[: 5000 // SHRINK],
        "titles in Chinese characters": [text.translate(to_chinese) for text in texts[: 5000 // SHRINK]],
        "texts of 500 characters": [" ".join(texts[at : at + 12]) for at in range(0, 3200 // SHRINK, 4)],
    }
    cases = [(kind, kinds[kind], scorer, cut) for kind in kinds for scorer in KERNEL_SCORERS for cut in (0.75, 0.9)]
    cases += [("titles", texts[: 1000 // SHRINK], scorer, cut) for scorer in RAPIDFUZZ_SCORERS for cut in (0.6, 0.9)]
    agree = True
    for kind, values, scorer, threshold in cases:
        options = {"scorer": scorer, "threshold": threshold, "raw": True, "keep_pairs": True}
        ours_s, result = timed(sg.dedupe, {"text": values}, **options)
        peer_s, expected = timed(rapidfuzz_pairs, values, scorer, threshold)
        table.versus(f"Python, {len(values):,} {kind}, {scorer} {threshold}", ours_s, "cdist", peer_s)
        pairs = result.resolution.pairs
        agree &= set(zip(pairs["left_row"].to_pylist(), pairs["right_row"].to_pylist(), strict=True)) == expected
    check(table, "the pairs of all those", agree)


def screened_scorers(table: Table, scratch: Path, texts: list[str]) -> None:
    """The whole command, beside the bare `cdist` loop in this process. No text is a copy, which we would skip."""
    texts = list(dict.fromkeys(texts))[: 7000 // SHRINK]
    source, out, listed = (scratch / f"{name}.csv" for name in ("titles", "ours", "pairs"))
    pl.DataFrame({"description": texts, "block": "all"}).with_row_index("id").write_csv(source)
    for scorer, target in SCREENED_TARGETS.items():
        what = f"{len(texts):,} titles, {scorer} 0.9"
        cost = run(*command(source, out, scorer, 0.9), "--pairs", listed, repeats=REPEATS)
        peer_s, expected = timed(rapidfuzz_pairs, texts, scorer, 0.9)
        table.versus(what, cost.seconds, "cdist", peer_s, None if SMALL else target)
        check(table, f"{what}: pairs", {(a, b) for a, b, _ in pl.read_csv(listed).iter_rows()} == expected)


def timed(function, *arguments, **keywords):
    results = []
    return best_s(lambda: results.append(function(*arguments, **keywords)), 1), results[0]


def features(table: Table, name: str, sg, products: pl.DataFrame, texts: list[str]) -> None:
    for clustering in CLUSTERINGS:
        seconds, result = timed(
            sg.dedupe, {"text": texts}, scorer="jaro", threshold=0.7, raw=True, clustering=clustering
        )
        largest = np.bincount(result.table["cluster_id"]).max()
        table.row(f"{name}, {len(texts):,} titles, jaro 0.7, {clustering}", f"{duration(seconds)}; largest {largest:,}")
    options = {"on": "description", "scorer": "levenshtein", "threshold": 0.85}
    half, passes = len(products) // 2, ["prefix(description, 3)", "last_word(description)", "block"]
    for what, work in {
        "three passes": functools.partial(sg.dedupe, products, block=passes, **options),
        "all pairs": functools.partial(sg.dedupe, products, **options),
        "linking its halves": functools.partial(sg.link, products[:half], products[half:], **options),
    }.items():
        table.time(f"{name}, {len(products):,} titles, levenshtein 0.85, {what}", best_s(work, 1))


def main() -> None:
    with benchmark("Explicit matching") as (table, scratch), up(scratch / "cluster", workers=2) as cluster:
        warm_up(SerialRunner())
        address = cluster.address
        small_runs(table, scratch)
        scenarios(table, scratch, address)
        products = pl.read_csv(scenario_file("heavy_skew", scratch), infer_schema=False)
        texts = products.filter(block="b0")["description"].to_list()
        screened_scorers(table, scratch, texts)
        with start() as embedded, connect(address) as remote:
            embedded.dedupe({"text": texts[:100]}, scorer="wratio", threshold=0.5)  # starts the services
            scorers(table, embedded, texts)
            features(table, "Python", embedded, products, texts)
            features(table, "gRPC", remote, products, texts)


if __name__ == "__main__":
    main()
