"""`samegrain.spark` on a standalone cluster of two executors, each with one core: beside the embedded run and Splink.

Name some of its parts to run only those: million, splink, scorer, sets, scale.
"""

import json
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import psutil

from benchmarks.automatic import MILLION, f1, labelled
from benchmarks.harness import PEER_PYTHON, SAMEGRAIN, SMALL, Table, benchmark, duration, made_input, run
from samegrain.local import start
from samegrain.matching.evaluation import compare
from tests.support.services import SHARED
from tests.support.spark import session, standalone

HEAP = "1g"  # Spark's default
SETTINGS = {
    "spark.executor.cores": 1,
    "spark.executor.memory": HEAP,
    "spark.driver.memory": HEAP,
    "spark.io.compression.codec": "zstd",
    "spark.executorEnv.MALLOC_ARENA_MAX": 2,  # or each of glibc's arenas keeps the buffers of a shuffle's compressors
}
MOST_MB = 2500
"""For the driver and each executor, with their Python processes. One that passes it is killed, as YARN would."""


def people(rows: int) -> Path:
    source = made_input("people", "--rows", rows)
    if not (path := source.with_suffix(".parquet")).exists():
        pl.scan_csv(source, infer_schema=False).sink_parquet(path)
    return path


def scored(result: Path, source: Path) -> float:
    """Pairwise F1, which needs every row once."""
    truth = pl.scan_csv(source.with_suffix(".truth.csv"), infer_schema=False)
    files = result / "*.parquet" if result.is_dir() else result
    both = pl.scan_parquet(files).select("id", "cluster_id").join(truth, "id", validate="1:1")
    both = both.select(pl.col("cluster_id", "entity").rank("dense").cast(pl.Int64)).collect()
    assert len(both) == truth.select(pl.len()).collect().item()
    return compare(both["cluster_id"].to_numpy(), both["entity"].to_numpy(), None).pairwise.f1


def job(master: str, source: str, out: str, scratch: str, options: str) -> None:
    """In a process of its own."""
    import samegrain.spark

    events = {"enabled": "true", "dir": f"{scratch}/events", "compress": "false", "rolling.enabled": "false"}
    settings = SETTINGS | {f"spark.eventLog.{name}": value for name, value in events.items()}
    with session(Path(scratch), master, **settings) as spark:
        resolved = samegrain.spark.dedupe(spark.read.parquet(source), id="id", **json.loads(options))
        resolved.write.mode("overwrite").parquet(out)


def shuffled(events: Path) -> dict[str, int]:
    """From Spark's event log: the bytes that all tasks wrote, and the most that one read."""
    with events.open() as lines:
        ended = (json.loads(line) for line in lines if line.startswith('{"Event":"SparkListenerTaskEnd"'))
        tasks = [event["Task Metrics"] for event in ended if "Task Metrics" in event]
    reads = [task["Shuffle Read Metrics"] for task in tasks]
    return {
        "bytes": sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks),
        "task_mb": max(read["Local Bytes Read"] + read["Remote Bytes Read"] for read in reads) / 2**20,
    }


def resident_mb(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return sum(own.memory_info().rss for own in (process, *process.children(recursive=True))) / 2**20
    return 0


def on_spark(cluster, source: Path, scratch: Path, kill_after_s: float | None = None, **options) -> dict[str, float]:
    """The whole driver process. The executors are children of the worker that this benchmark started."""
    master, worker = cluster
    command = [sys.executable, "-m", "benchmarks.spark", "job", master, source, scratch / "out", scratch]
    command.append(json.dumps(options))
    began_s, found = time.perf_counter(), {"driver_mb": 0, "executor_mb": 0, "killed": 0}
    (scratch / "events").mkdir(exist_ok=True)
    driver, done = psutil.Popen(command, stderr=(scratch / "job.log").open("w")), threading.Event()

    def watch() -> None:
        while not done.wait(1):
            executors = [own for own in psutil.Process(worker.pid).children() if resident_mb(own)]
            found["driver_mb"] = max(found["driver_mb"], resident_mb(driver))
            found["executor_mb"] = max([found["executor_mb"], *map(resident_mb, executors)])
            for process in (driver, *executors):
                if resident_mb(process) > MOST_MB:
                    process.kill()
            if kill_after_s and not found["killed"] and time.perf_counter() - began_s > kill_after_s:
                executors[0].kill()
                found["killed"] = 1

    threading.Thread(target=watch, daemon=True).start()
    driver.wait()
    done.set()
    if driver.returncode:
        sys.exit((scratch / "job.log").read_text()[-5000:])
    if (lost := (scratch / "job.log").read_text().count("Lost executor")) != found["killed"]:
        sys.exit(f"{lost} executors were lost:\n{(scratch / 'job.log').read_text()[-5000:]}")
    found |= {"seconds": time.perf_counter() - began_s} | shuffled(max((scratch / "events").glob("app-*")))
    return found | {"f1": scored(scratch / "out", source)}


def described(found: dict[str, float]) -> str:
    return f"{duration(found['seconds'])}, {found['bytes'] / 1e9:.1f} GB shuffled, F1 {found['f1']:.3f}"


def beside_embedded(table: Table, what: str, ours: dict[str, float], source: Path, scratch: Path) -> None:
    cost = run(SAMEGRAIN, "dedupe", source, "--id", "id", "-o", scratch / "embedded.parquet")
    embedded = scored(scratch / "embedded.parquet", source)
    peer = f"embedded {duration(cost.seconds)}, {cost.peak_mb:,.0f} MB, F1 {embedded:.3f}"
    table.row(what, described(ours), peer, "F1 within 0.01", ours["f1"] >= embedded - 0.01)


def million(table: Table, scratch: Path, cluster, with_splink: bool) -> None:
    source = people(MILLION)
    ours = on_spark(cluster, source, scratch)
    beside_embedded(table, f"{MILLION:,} people", ours, source, scratch)
    if with_splink:
        cost = run(PEER_PYTHON, "-m", "benchmarks.splink_on_spark", cluster[0], source, scratch / "peer", scratch)
        table.versus(f"{MILLION:,} people, on the same Spark", ours["seconds"], "Splink", cost.seconds, 2)
        peer_f1 = scored(scratch / "peer", source)
        table.row("their F1", f"{ours['f1']:.3f}", f"Splink {peer_f1:.3f}", "no lower", ours["f1"] >= peer_f1)


def scorer(table: Table, scratch: Path, cluster) -> None:
    """Components do not depend on the order of the rows, so they must be the embedded run's."""
    options = {"scorer": "jaro_winkler", "threshold": 0.92, "clustering": "components"}
    options |= {"on": ["first_name", "surname"], "block": ["postcode", "dob"]}
    lists = {name: value if isinstance(value, list) else [value] for name, value in options.items()}
    flags = [f"--{name}={value}" for name, values in lists.items() for value in values]
    for rows in (MILLION, 10 * MILLION):
        ours = on_spark(cluster, source := people(rows), scratch, **options)
        cost = run(SAMEGRAIN, "dedupe", source, "--id", "id", *flags, "-o", scratch / "embedded.parquet")
        both = pl.scan_parquet(scratch / "out/*.parquet").join(pl.scan_parquet(scratch / "embedded.parquet"), "id")
        clusters = "cluster_id", "cluster_id_right"
        counts = both.select(pl.col(*clusters).n_unique(), both=pl.struct(*clusters).n_unique()).collect().row(0)
        peer = f"embedded {duration(cost.seconds)}, {cost.peak_mb:,.0f} MB"
        what = f"{duration(ours['seconds'])}, {ours['bytes'] / 1e9:.1f} GB shuffled, {ours['executor_mb']:,.0f} MB"
        table.row(f"{rows:,} people by a scorer, in two passes", what, peer, "the same clusters", len({*counts}) == 1)


def sets(table: Table, scratch: Path, cluster) -> None:
    import samegrain.spark

    names, found = sorted(path.parent.name for path in SHARED.glob("data/*/truth.csv"))[: 2 if SMALL else None], []
    with start() as sg, session(scratch, cluster[0], **SETTINGS) as spark:
        for frames in map(labelled, names):
            inputs = (frame.drop("entity").to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in frames)
            result = samegrain.spark.resolve(*map(spark.createDataFrame, inputs), id="id")
            rows = pl.DataFrame(result.frame.select("id", "cluster_id").toArrow())
            rows = pl.concat(frame.select("id", "entity") for frame in frames).join(rows, "id", maintain_order="left")
            sides = np.arange(len(rows)) >= len(frames[0]) if len(frames) == 2 else None
            entities = rows["entity"].rank("dense").to_numpy().astype(np.int64)
            found.append((compare(rows["cluster_id"].to_numpy(), entities, sides).pairwise.f1, f1(sg, frames)))
            result.unpersist()
    ours, embedded = map(fmean, zip(*found, strict=True))
    what = f"F1, mean of the {len(names)} public sets"
    table.row(what, f"{ours:.3f}", f"embedded {embedded:.3f}", "within 0.02", ours >= embedded - 0.02)


def scale(table: Table, scratch: Path, cluster) -> None:
    small = on_spark(cluster, people(2 * MILLION), scratch)
    large = on_spark(cluster, people(20 * MILLION), scratch, kill_after_s=small["seconds"] * (0.5 if SMALL else 1.2))
    assert large["killed"]
    for name in ("seconds", "bytes"):
        growth = large[name] / small[name]
        table.row(f"{name} for ten times the rows", f"{growth:.1f}x", "", "at most 15x", growth <= 15)
    table.row("the most that a task read", f"{small['task_mb']:.0f} and {large['task_mb']:.0f} MB")
    for name in ("driver", "executor"):
        peaks = small[f"{name}_mb"], large[f"{name}_mb"]
        table.row(
            f"the {name}'s peak memory",
            "{:,.0f} and {:,.0f} MB".format(*peaks),
            "",
            f"{MOST_MB:,} MB",
            peaks[1] <= MOST_MB,
        )
    beside_embedded(table, f"{2 * MILLION:,} people", small, people(2 * MILLION), scratch)
    beside_embedded(table, f"{20 * MILLION:,} people, one executor killed", large, people(20 * MILLION), scratch)


def main() -> None:
    wanted = {*sys.argv[1:]} - {"--small"} or {"million", "splink", "scorer", "sets", "scale"}
    with benchmark("Spark") as (table, scratch), ExitStack() as stack:
        run(sys.executable, "-m", "samegrain.matching.pipeline")  # compiles the kernels
        cluster = standalone(scratch, stack)
        if wanted & {"million", "splink"}:
            million(table, scratch, cluster, "splink" in wanted)
        if "scorer" in wanted:
            scorer(table, scratch, cluster)
        if "sets" in wanted:
            sets(table, scratch, cluster)
        if "scale" in wanted:
            scale(table, scratch, cluster)


if __name__ == "__main__":
    job(*sys.argv[2:]) if sys.argv[1:2] == ["job"] else main()
