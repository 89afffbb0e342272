"""The resolution cluster: dispatch, scaling, the cost of --server, and the balancers both simulated and real."""

import json
import math
import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import SAMEGRAIN, SMALL, benchmark, best_s, duration, made_input, run
from samegrain.balancing.balancers import BALANCERS, DEFAULT_BALANCER
from samegrain.balancing.simulator import simulate
from samegrain.balancing.tiles import LONGEST_TASK_S
from samegrain.client import connect
from samegrain.errors import Cancelled
from samegrain.local import start
from samegrain.matching.options import Options
from samegrain.matching.pipeline import resolve
from samegrain.tables.read import read_table
from tests.support.etcd import Etcd
from tests.support.services import ROOT, SHARED, eventually, serve

IDEAL_S = 60
ON_BLOCKS = {"id": "id", "on": ["description"], "block": ["block"], "raw": True, "clustering": "components"}
STEADY = ON_BLOCKS | {"scorer": "jaro", "threshold": 0.7}


def cpu_s(process):
    fields = Path(f"/proc/{process.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def workers(count, cores=1, **flags):
    with serve("worker", cores=cores, **flags) as worker:
        assert worker.address
        if count == 1:
            yield
        else:
            with workers(count - 1, cores, **flags):
                yield
        worker.stop()


def empty_tasks(sg, count):
    """A job of blocks of two rows, each a task of its own."""
    rows = np.arange(2 * count)
    table = pa.table({"id": rows, "block": rows // 2, "description": rows * 7919})
    return sg.dedupe(table, balancer="round-robin", whole_blocks=True, **STEADY)


def dispatch(table, sg, coordinator, flags):
    """Gives what a task costs, for the simulator."""
    count = 500 if SMALL else 5000
    with workers(1, **flags):
        empty_tasks(sg, 50)
        (usage,) = empty_tasks(sg, count).workers
    table.time("an empty task, there and back", usage.mean_s)
    with workers(1, cores=32, **flags):
        before_s = cpu_s(coordinator)
        result = empty_tasks(sg, 4 * count)
        per_cpu_s = 4 * count / (cpu_s(coordinator) - before_s)
    rate = min(4 * count / result.status.elapsed_s, per_cpu_s)
    table.row("empty tasks a second, one coordinator", f"{rate:,.0f} ({per_cpu_s:,.0f} per second of its CPU)")
    table.row(f"worker cores that it keeps busy with tasks of {LONGEST_TASK_S} s", f"{rate * LONGEST_TASK_S:,.0f}")
    return {"dispatch_s": 1 / per_cpu_s, "round_trip_s": usage.mean_s}


class Planner:
    """A runner that only notes the sizes of a job's blocks, in the order in which they would be handed out."""

    slots, whole_blocks = 2, True

    def run(self, stage):
        self.sizes = [round((1 + math.sqrt(1 + 8 * task.pairs)) / 2) for task in stage.tasks]
        raise Cancelled("only planning")


def real_balancers(table, sg, products, overheads):
    one = sg.dedupe(products, workers=1, **STEADY)
    (usage,) = one.workers
    serial_s, pair_cost_s = one.status.elapsed_s - usage.busy_s, usage.busy_s / usage.pairs
    with suppress(Cancelled):
        resolve([products], Options(**STEADY), planner := Planner())
    for name in BALANCERS:
        whole = name != DEFAULT_BALANCER
        real_s = sg.dedupe(products, balancer=name, whole_blocks=whole, **STEADY).status.elapsed_s
        if not whole:
            table.versus("two one-core workers", real_s, "one:", one.status.elapsed_s, at_least=1.8)
        simulated = simulate(planner.sizes, [1, 1], name, pair_cost_s=pair_cost_s, whole_blocks=whole, **overheads)
        predicted_s = serial_s + simulated.elapsed_s
        error = predicted_s / real_s - 1
        what = f"{name} on {'whole blocks' if whole else 'tiles'}, two workers"
        table.row(what, duration(real_s), f"simulated {duration(predicted_s)} ({error:+.0%})", "15%", abs(error) < 0.15)


def sharing(table, sg, products):
    small = ROOT / "examples/companies.csv"
    options = {"on": ["name"], "scorer": "jaro_winkler", "threshold": 0.9}
    with start() as embedded:
        table.time("1,000 rows from Python, embedded", best_s(lambda: embedded.dedupe(small, **options)))
    table.time("1,000 rows from Python, over gRPC", best_s(lambda: sg.dedupe(small, **options)))
    huge = sg.jobs.submit(products, **STEADY | {"block": [], "threshold": 0.75})
    eventually(lambda: sg.jobs.status(huge.id).tasks_done)
    table.time("the same beside a huge job", best_s(lambda: sg.dedupe(small, **options), repeats=1))
    table.time("a job's status", best_s(lambda: sg.jobs.status(huge.id), repeats=50))
    began_s = time.perf_counter()
    sg.jobs.cancel(huge.id)
    while len(empty_tasks(sg, 2).workers) < 2:
        pass
    table.time("from a cancel until both workers have run another job's task", time.perf_counter() - began_s, 1)


def through_the_server(table, scratch, address, path):
    explicit = [path, "--on", "description", "--block", "block", "--raw", "--clustering", "components"]
    jobs = {
        "Jaro 0.7": [*explicit, "--scorer", "jaro", "--threshold", 0.7],
        "Jaro-Winkler 0.9": [*explicit, "--scorer", "jaro_winkler", "--threshold", 0.9],
        "automatic, people": [made_input("people", "--rows", 5000 if SMALL else 1_000_000)],
    }
    for name, arguments in jobs.items():
        command = [SAMEGRAIN, "dedupe", *arguments, "--id", "id", "-o"]
        embedded_s = run(*command, scratch / "embedded.csv", repeats=2).seconds
        served_s = run(*command, scratch / "served.csv", "--server", address, repeats=2).seconds
        assert (scratch / "embedded.csv").read_bytes() == (scratch / "served.csv").read_bytes()
        ours, peer = f"{duration(served_s)} ({served_s / embedded_s:.2f}x)", f"embedded {duration(embedded_s)}"
        most = 1.3 if "--scorer" in arguments else 1.15
        table.row(f"dedupe --server, {name}", ours, peer, f"at most {most}x", served_s <= most * embedded_s)


def simulated_balancers(table, overheads):
    """The default is told no weights. The classic balancers are given the true ones."""
    scenarios = json.loads((SHARED / "data/skew_scenarios.json").read_text()) | {"half_in_one": [50_000] + [500] * 100}
    lines, worst_s = [], 0
    for scenario, sizes in scenarios.items():
        pairs = sum(size * (size - 1) // 2 for size in sizes)
        for count in (3, 30) if SMALL else (3, 30, 300):
            costs = {"pair_cost_s": IDEAL_S * count / pairs, **overheads}
            for label, speeds in (("equal", [1] * count), ("4:3:2", [4, 3, 2] * (count // 3))):
                default_s = simulate(sizes, speeds, DEFAULT_BALANCER, **costs).elapsed_s
                worst_s = max(worst_s, default_s)
                cells = [scenario, str(count), label, f"{default_s:.1f}"]
                for name in list(BALANCERS)[1:]:
                    runs = (
                        simulate(sizes, speeds, name, whole_blocks=w, weights=speeds, **costs) for w in (True, False)
                    )
                    cells.append(" / ".join(f"{outcome.elapsed_s:.1f}" for outcome in runs))
                lines.append(f"| {' | '.join(cells)} |")
    over = worst_s / IDEAL_S - 1
    table.row("the default's worst simulated time", f"{over:.1%} over the ideal", "", "3%", over <= 0.03)
    print(f"\nSimulated seconds, where the ideal is {IDEAL_S}. Classic balancers: on whole blocks / on tiles.\n")
    print(f"| scenario | workers | speeds | {' | '.join(BALANCERS)} |", "|---" * 9 + "|", *lines, sep="\n")


def cluster(table, scratch):
    path = made_input("products", "--rows", 6000) if SMALL else made_input("products", "--scenario", "heavy_skew")
    products = read_table(path)
    with (
        Etcd() as etcd,
        serve("idgen", **(flags := etcd.flags() | {"log_level": "error"})) as idgen,
        serve("coordinator", **flags) as coordinator,
        connect(idgen.address and coordinator.address) as sg,
    ):
        flags = {"join": coordinator.address, "log_level": "error"}
        overheads = dispatch(table, sg, coordinator, flags)
        with workers(2, **flags):
            through_the_server(table, scratch, coordinator.address, path)
            real_balancers(table, sg, products, overheads)
            sharing(table, sg, products)
    simulated_balancers(table, overheads)


if __name__ == "__main__":
    with benchmark("The resolution cluster") as (results, folder):
        cluster(results, folder)
