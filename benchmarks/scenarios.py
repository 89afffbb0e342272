"""Two made-up jobs from end to end: three customer systems to link, and messy vendor names to look up."""

import random
import sys
from pathlib import Path

import polars as pl
from rapidfuzz import fuzz, process, utils

from benchmarks.harness import SAMEGRAIN, SMALL, Table, benchmark, best_s, run
from samegrain.client import connect
from samegrain.local import start
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from tests.auto.samples import mistype
from tests.support.services import SHARED, up

CUSTOMERS = [SHARED / f"scenarios/customers/{name}.csv" for name in ("crm", "billing", "web")]
TRUTH = SHARED / "scenarios/customers/truth.csv"
VENDORS = SHARED / "scenarios/vendors"
BOOKKEEPING = (
    "owner lead_source status segment created_at updated_at last_activity created_by lifetime_value lead_score opt_in "
    "do_not_call campaign notes record_type currency language legacy_id sync_guid balance signup_ts utm_source"
)
RULES = {
    "identifier": ["tax_id=tin", "email=email_address"],
    "must_agree": ["tax_id=tin"],
    "missing": ["000-00-0000", "1900-01-01", "none@none.com", "noemail@example.com"],
    "ignore": BOOKKEEPING.split(),
}
QUERIES, PEER_QUERIES = (500, 50) if SMALL else (10_000, 1000)


def read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema=False)


def customers(table: Table, scratch: Path, clients: dict) -> None:
    embedded = clients["Python"]
    flags = [f"--{name.replace('_', '-')}={value}" for name, values in RULES.items() for value in values]
    for what, more, out, target in (("no options", [], "plain.csv", 0.92), ("rules", flags, "ruled.csv", 0.94)):
        cost = run(SAMEGRAIN, "link", *CUSTOMERS, "--id", "id", *more, "-o", scratch / out, repeats=2)
        f1 = embedded.evaluate(scratch / out, TRUTH).pairwise.f1
        table.row(f"customers, {what}: F1", f"{f1:.3f}", "", str(target), f1 >= target)
        table.time(f"customers, {what}: `link`", cost.seconds)
    taxes = read(scratch / "ruled.csv").select(
        "cluster_id", tax=pl.coalesce("tax_id", "tin").str.replace_all(r"\D", "")
    )
    held = taxes.drop_nulls().filter(pl.col("tax") != "0" * 9).unique()
    broken = sum(held[name].is_duplicated().sum() for name in held.columns)
    table.row("customers, rules: tax numbers in two clusters, or beside another", str(broken), "", "0", not broken)
    table.time("customers: `diff`", run(SAMEGRAIN, "diff", scratch / "plain.csv", scratch / "ruled.csv").seconds)
    table.time("customers: `evaluate`", run(SAMEGRAIN, "evaluate", scratch / "plain.csv", TRUTH).seconds)
    table.time("customers: `explain`", run(SAMEGRAIN, "explain", *CUSTOMERS, "c0", "b0", "--id", "id").seconds)
    for how, sg in clients.items():
        table.time(
            f"customers, rules: link through {how}", best_s(lambda sg=sg: sg.link(*CUSTOMERS, id="id", **RULES), 2)
        )

    remote = clients["gRPC"]
    old, new = (remote.jobs.result(remote.jobs.submit(*CUSTOMERS, id="id", **more).id) for more in ({}, RULES))
    stub, id = remote.transport.stub(JobServiceStub), new.status.id
    calls = {
        "explain through Python": lambda: new.explain("c0", "b0"),
        "diff through Python": lambda: embedded.diff(old, new),
        "evaluate through Python": lambda: embedded.evaluate(new, TRUTH),
        "ExplainPair": lambda: stub.ExplainPair(pb.ExplainPairRequest(id=id, left="c0", right="b0")),
        "DiffJobs": lambda: [*stub.DiffJobs(pb.DiffJobsRequest(old_id=old.status.id, new_id=id))],
        "EvaluateJob": lambda: stub.EvaluateJob(pb.EvaluateJobRequest(id=id, truth=TRUTH.read_bytes())),
    }
    for what, call in calls.items():
        table.time(f"customers: {what}", best_s(call, 2))


def wratio_top(queries: list[str], names: list[str]):
    scores = process.cdist(queries, names, scorer=fuzz.WRatio, processor=utils.default_process, workers=-1)
    return (-scores).argpartition(3)[:, :3]


def vendors(table: Table, scratch: Path, clients: dict) -> None:
    queries, master, truth = (read(VENDORS / f"{name}.csv") for name in ("queries", "master", "truth"))
    found = clients["Python"].lookup(queries, master, id="id", top=3).to_polars().join(truth, "id", "left")
    right, best = found.filter(pl.col("match_id") == pl.col("master_id")), found.filter(rank=1)
    ids, wanted = master["id"].to_numpy(), queries.join(truth, "id", "left", maintain_order="left")["master_id"]
    peer = (ids[wratio_top([*queries["vendor"]], [*master["name"]])] == wanted.to_numpy()[:, None]).sum()
    table.row(
        "vendors: true names in the top three, of 450", str(len(right)), f"WRatio {peer}", "435", len(right) >= 435
    )
    called, absent = right["is_match"].sum(), best.filter(pl.col("master_id").is_null())["is_match"].sum()
    table.row("vendors: true names called a match", str(called), "", "400", called >= 400)
    table.row("vendors: absent names called a match, of 50", str(absent), "", "at most 5", absent <= 5)

    rng = random.Random(0)
    many = pl.DataFrame({"vendor": [mistype(name, rng).upper() for name in rng.sample([*master["name"]], QUERIES)]})
    many.write_csv(scratch / "queries.csv")
    # Its time is in proportion to the queries.
    peer_s = best_s(lambda: wratio_top([*many["vendor"][:PEER_QUERIES]], [*master["name"]]), 1) * QUERIES / PEER_QUERIES
    cost = run(SAMEGRAIN, "lookup", scratch / "queries.csv", VENDORS / "master.csv", "--top", "3", repeats=2)
    table.versus(f"vendors: {QUERIES:,} queries, `lookup`", cost.seconds, "WRatio", peer_s, 50)
    for how, sg in clients.items():
        seconds = best_s(lambda sg=sg: sg.lookup(many, master, top=3).table, 2)
        table.versus(f"vendors: {QUERIES:,} queries through {how}", seconds, "WRatio", peer_s, 50)


def main() -> None:
    with benchmark("Rules, links and lookups") as (table, scratch):
        run(sys.executable, "-m", "samegrain.matching.pipeline")  # compiles the kernels
        with start() as embedded, up(scratch / "cluster", workers=2) as cluster, connect(cluster.address) as remote:
            for scenario in (customers, vendors):
                scenario(table, scratch, {"Python": embedded, "gRPC": remote})


if __name__ == "__main__":
    main()
