"""The automatic mode: speed and memory beside Splink, quality on the public sets, and what must not change it.

The shipped networks learned from most of these sets. `make cross-validate` gives the figures for unseen tables.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl

from benchmarks.harness import PEER_PYTHON, SAMEGRAIN, SMALL, Table, benchmark, best_s, made_input, run
from samegrain.client import connect
from samegrain.local import start
from samegrain.matching.evaluation import compare
from tests.support.services import ROOT, SHARED, up

BEST_PEERS = {
    "fake_1000": ("Splink", 0.843),
    "fodors_zagats": ("Splink", 0.968),
    "cora": ("Splink", 0.833),
    "abt_buy": ("pyJedAI", 0.947),
    "amazon_google": ("pyJedAI", 0.501),
    "dblp_acm": ("Splink", 0.987),
    "febrl3": ("Splink", 0.995),
    "patstat": ("Jaro-Winkler on the name", 0.816),
    "musicbrainz_20k": ("Splink", 0.860),
    "historical_50k": ("goldenmatch", 0.845),
}
"""As recorded with the data. They are not run again here."""
SETS = list(BEST_PEERS)[: 2 if SMALL else None]
MILLION = 20_000 if SMALL else 1_000_000


def files_of(name: str) -> list[Path]:
    return [path for path in sorted((SHARED / "data" / name).glob("*.csv")) if path.stem != "truth"]


def labelled(name: str) -> list[pl.DataFrame]:
    truth = pl.read_csv(SHARED / "data" / name / "truth.csv", infer_schema=False).select("id", "entity")
    return [pl.read_csv(path, infer_schema=False).join(truth, "id", maintain_order="left") for path in files_of(name)]


def scored(result: Path, truth: Path) -> float:
    """By the shared scorer, which owes nothing to the product."""
    return json.loads(subprocess.check_output([sys.executable, SHARED / "tools/score", result, truth]))["f1"]


def clusters(sg, frames: list[pl.DataFrame], **options) -> np.ndarray:
    inputs = [frame.drop("entity") for frame in frames]
    result = sg.dedupe(*inputs, id="id", **options) if len(frames) == 1 else sg.link(*inputs, id="id", **options)
    return result.table["cluster_id"].to_numpy()


def f1(sg, frames: list[pl.DataFrame], **options) -> float:
    entities = pl.concat(frame["entity"] for frame in frames).rank("dense").to_numpy().astype(np.int64)
    sides = np.arange(len(entities)) >= len(frames[0]) if len(frames) == 2 else None
    return compare(clusters(sg, frames, **options), entities, sides).pairwise.f1


def quality(table: Table, scratch: Path, sg) -> dict[str, float]:
    found = {}
    for name in SETS:
        files, (peer, best) = files_of(name), BEST_PEERS[name]
        cost = run(SAMEGRAIN, ("dedupe", "link")[len(files) - 1], *files, "--id", "id", "-o", scratch / "out.csv")
        found[name] = scored(scratch / "out.csv", SHARED / "data" / name / "truth.csv")
        ours = f"{found[name]:.3f} in {cost.seconds:.1f} s"
        table.row(f"F1, {name}", ours, f"{peer} {best:.3f}", "at least the peer's", found[name] >= best)
    mean = fmean(found.values())
    table.row("F1, mean", f"{mean:.3f}", f"{fmean(BEST_PEERS[name][1] for name in SETS):.3f}", "0.92", mean >= 0.92)
    for name in () if SMALL else sorted(path.parent.name for path in SHARED.glob("data/*/truth.csv")):
        if name not in found:
            found[name] = f1(sg, labelled(name))
    table.row(
        f"F1, mean of all {len(found)} sets", f"{fmean(found.values()):.3f}", "", "0.80", fmean(found.values()) >= 0.8
    )
    return found


def scrambled(frame: pl.DataFrame, side: int) -> pl.DataFrame:
    """Rows shuffled, and columns reordered under meaningless headers that differ between two tables."""
    names = np.random.default_rng(side).permutation(frame.drop("id", "entity").columns).tolist()
    renamed = (pl.col(name).alias(f"{'xy'[side]}{at}") for at, name in enumerate(names))
    return frame.sample(fraction=1, shuffle=True, seed=side).select("id", "entity", *renamed)


def robustness(table: Table, sg, found: dict[str, float]) -> None:
    for name in SETS:
        frames = labelled(name)
        change = f1(sg, [scrambled(frame, side) for side, frame in enumerate(frames)]) - found[name]
        table.row(
            f"F1 with rows, columns and headers scrambled, {name}",
            f"{change:+.3f}",
            "",
            "within 0.02",
            abs(change) < 0.02,
        )
    for name in SETS:
        single = pl.concat(labelled(name)).unique("entity", keep="first", maintain_order=True)
        labels = clusters(sg, [single])
        alone = np.bincount(labels)[labels] == 1
        # Some sets give different entities rows that are the same in every column, and those are merged.
        distinct = ~single.drop("id", "entity").is_duplicated().to_numpy()
        ours = f"{alone.mean():.1%}" + (
            "" if distinct.all() else f"; {alone[distinct].mean():.1%} of the distinct rows"
        )
        table.row(f"unmerged of one record for each entity, {name}", ours, "", "98%", alone.mean() >= 0.98)


def labels_help(table: Table, sg, name: str, before: float) -> None:
    frames = labelled(name)
    inputs, entity = [frame.drop("entity") for frame in frames], dict(pl.concat(frames).select("id", "entity").rows())
    review = (sg.dedupe, sg.link)[len(frames) - 1](*inputs, id="id", review=100).review
    pairs = pl.DataFrame(review).select("left_id", "right_id").rows()
    after = f1(sg, frames, labels=[(a, b, entity[a] == entity[b]) for a, b in pairs])
    table.row(f"F1 with the 100 review pairs labelled from the truth, {name}", f"{after:.3f}, from {before:.3f}")


def beside_splink(table: Table, what: str, source: Path, truth: Path, scratch: Path, times: float) -> float:
    ours = run(SAMEGRAIN, "dedupe", source, "--id", "id", "-o", scratch / "ours.csv", repeats=2)
    peer = run(PEER_PYTHON, SHARED / "peers/splink_people.py", source, scratch / "peer.csv")
    table.versus(f"{what}, whole process", ours.seconds, "Splink", peer.seconds, times)
    memory = f"{ours.peak_mb:,.0f} MB", f"Splink {peer.peak_mb:,.0f} MB"
    table.row(f"{what}, peak memory", *memory, "1,200 MB", ours.peak_mb <= 1200)
    own, other = (scored(scratch / name, truth) for name in ("ours.csv", "peer.csv"))
    table.row(f"{what}, F1", f"{own:.3f}", f"Splink {other:.3f}", "no lower", own >= other)
    return ours.seconds


def speed(table: Table, scratch: Path) -> None:
    def seconds(source: Path) -> float:
        return run(SAMEGRAIN, "dedupe", source, "--id", "id", "-o", scratch / "out.csv").seconds

    table.time("1,000 companies, whole process", min(seconds(ROOT / "examples/companies.csv") for _ in range(3)), 1.5)
    if not SMALL:
        historical = SHARED / "data/historical_50k"
        beside_splink(table, "historical_50k", historical / "records.csv", historical / "truth.csv", scratch, 3)
    people = made_input("people", "--rows", MILLION)
    large = {
        "people": beside_splink(table, f"{MILLION:,} people", people, people.with_suffix(".truth.csv"), scratch, 5)
    }
    large["products"] = seconds(made_input("products", "--rows", MILLION))
    for kind, large_s in large.items():
        small_s = seconds(made_input(kind, "--rows", MILLION // 10))
        ours = f"{small_s:.1f} s to {large_s:.1f} s ({large_s / small_s:.1f}x)"
        table.row(f"{MILLION // 10:,} to {MILLION:,} {kind}", ours, "", "at most 15x", large_s <= 15 * small_s)


def transports(table: Table, scratch: Path, embedded) -> None:
    with up(scratch / "cluster", workers=2) as cluster, connect(cluster.address) as remote:
        for name in (SETS[0], SETS[-1]):
            frames = labelled(name)
            for how, sg in (("Python", embedded), ("gRPC", remote)):
                table.time(f"{name} through {how}", best_s(lambda sg=sg, frames=frames: clusters(sg, frames), 2))
            same = np.array_equal(clusters(embedded, frames), clusters(remote, frames))
            table.row(f"{name}, embedded and on a cluster", "identical" if same else "different", "", "identical", same)


def main() -> None:
    with benchmark("Automatic matching") as (table, scratch):
        run(sys.executable, "-m", "samegrain.matching.pipeline")  # compiles the kernels
        speed(table, scratch)  # first, since a child's peak memory starts from this process's
        with start() as sg:
            found = quality(table, scratch, sg)
            robustness(table, sg, found)
            for name in SETS[:1] if SMALL else ("amazon_google", "cora", "historical_50k"):
                labels_help(table, sg, name, found[name])
            transports(table, scratch, sg)


if __name__ == "__main__":
    main()
