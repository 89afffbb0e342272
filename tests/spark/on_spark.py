"""What `test_spark.py` runs in a process of its own, since PySpark forks, which gRPC's threads do not survive."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as sf

import samegrain.spark
from samegrain.errors import InvalidInput
from samegrain.matching.evaluation import compare
from samegrain.matching.labels.estimates import pairs_within
from samegrain.spark import estimates, exchange, parts
from tests.auto.samples import clusters, f1, people, run, with_gaps
from tests.support.services import free_port
from tests.support.spark import session

RECORDS, ENTITIES = people()
RECORDS = RECORDS.append_column("the.id", pa.array(range(len(RECORDS))))
ID = "`the.id`"
CONNECTED = """
import sys
from pyspark.sql import SparkSession
from tests.spark.on_spark import link_in_halves, sample_without_listed_pairs
link_in_halves(spark := SparkSession.builder.remote(sys.argv[1]).getOrCreate())
sample_without_listed_pairs(spark)
"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    connect = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": free_port(),
    }
    with session(tmp_path_factory.mktemp("spark"), "local[2, 2]", **connect) as started:  # two attempts at a task
        yield started


def test_dedupe_in_several_parts(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(parts, "PART_CHARACTERS", 40_000)
    frame = spark.createDataFrame(RECORDS).withColumn("cluster_id", sf.lit(7))
    result = samegrain.spark.resolve(frame, id="the.id", keep_pairs=True, review=5)
    result.frame.write.parquet(str(tmp_path / "out"))
    found = spark.read.parquet(str(tmp_path / "out")).orderBy(ID).toArrow()
    assert found.column_names == [*RECORDS.column_names, "input_cluster_id", "cluster_id", "match_score"]
    assert found.select(RECORDS.column_names).to_pylist() == RECORDS.to_pylist()
    assert f1(found["cluster_id"], ENTITIES) > f1(clusters(RECORDS, id="the.id"), ENTITIES) - 0.02
    assert f1(run(RECORDS, recipe=result.recipe).rows["cluster_id"], found["cluster_id"].to_numpy()) > 0.98
    assert f"{result.summary['clusters']:,}" in result.report()
    assert result.summary["clusters"] == len(set(found["cluster_id"].to_pylist()))
    pairs, expected = (
        [frozenset(own[:2]) for own in rows]
        for rows in (
            result.pairs.collect(),
            zip(*run(RECORDS, keep_pairs=True).pairs.to_pydict().values(), strict=True),
        )
    )
    assert len({*pairs}) == len(pairs)
    assert len({*pairs} & {*expected}) > 0.95 * len({*pairs} | {*expected})
    assert len(result.review) == 5
    assert result.review["right.born"].to_pylist() == RECORDS["born"].take(result.review["right_id"]).to_pylist()

    def failing_once(function, part, received, run=exchange.run):
        sent = run(function, part, received)
        if part == 1 and not TaskContext.get().attemptNumber():
            (tmp_path / f"failed in {TaskContext.get().stageId()}").touch()
            raise OSError("the first attempt fails")
        return sent

    monkeypatch.setattr(exchange, "run", failing_once)
    again = samegrain.spark.dedupe(frame.repartition(7, "born"), id="the.id").orderBy(ID).toArrow()
    assert again.to_pylist() == found.to_pylist()
    assert len([*tmp_path.glob("failed in *")]) > 15


@pytest.mark.parametrize("tables", [1, 2])
def test_a_scorer_gives_the_embedded_clusters_and_pairs(spark, tables):
    inputs = [RECORDS] if tables == 1 else [RECORDS[:500], RECORDS[500:]]
    options = {"id": "the.id", "on": ["given", "family"], "scorer": "ratio", "threshold": 0.9}
    options |= {"clustering": "components", "keep_pairs": True, "review": 3}
    result, expected = samegrain.spark.resolve(*map(spark.createDataFrame, inputs), **options), run(*inputs, **options)
    assert f1(result.frame.orderBy(ID).toArrow()["cluster_id"], expected.rows["cluster_id"].to_numpy()) == 1
    assert result.pairs.columns == ["left_id", "right_id", "score"]
    assert len(result.pairs._jdf.queryExecution().executedPlan().toString()) < 2_000_000
    assert spark.conf.get(exchange.ADAPTIVE) == "true"
    pairs = sorted(tuple(sorted(own[:2]) if tables == 1 else own[:2]) for own in result.pairs.collect())
    assert pairs == [*zip(*expected.pairs.select([0, 1]).to_pydict().values(), strict=True)]
    assert result.review["score"].to_pylist() == pytest.approx(expected.review["score"].to_pylist())
    assert f"{expected.summary['clusters']:,}" in result.report()


@pytest.mark.parametrize("tables", [1, 2])
def test_random_pairs_estimate_precision(spark, monkeypatch, tables):
    monkeypatch.setattr(parts, "PART_CHARACTERS", 40_000)
    monkeypatch.setattr(estimates, "SELECTED_PER_PAIR", 4)
    records, entities = with_gaps(*people(500, household=3))
    records, split = records.append_column("id", pa.array(range(len(records)))), len(records) // 2 * (tables - 1)
    frames = [*map(spark.createDataFrame, [records[:split], records[split:]] if split else [records])]
    first = samegrain.spark.resolve(*frames, id="id", threshold=0.3, review_sample=100)
    found, form = first.frame.orderBy("id").toArrow()["cluster_id"].to_numpy(), first.review.to_pylist()
    for row in form:
        row["match"] = "yes" if entities[row["left_id"]] == entities[row["right_id"]] else "no"
    assert len({frozenset((row["left_id"], row["right_id"])) for row in form}) == 100
    assert not split or all(row["left_id"] < split <= row["right_id"] for row in form)
    merged = [row["stands_for"] for row in form if found[row["left_id"]] == found[row["right_id"]]]
    assert 55 < len(merged) < 85
    assert sum(merged) == pytest.approx(pairs_within(found, split).sum(), rel=0.25)

    outdated = form[0] | {"left_id": -1, "drawn_from": "r0123456789"}
    frames[0] = frames[0].repartition(3)
    summary = samegrain.spark.resolve(*frames, id="id", threshold=0.3, labels=[*form, outdated]).summary
    truth = compare(found, entities, np.arange(len(found)) >= split if split else None).pairwise
    assert summary["estimate"]["answers"] == 100 and "the result has changed" in summary["notes"][1]
    assert summary["estimate"]["precision"]["value"] == pytest.approx(truth.precision, abs=0.12)
    assert truth.precision < 0.97


def test_columns_of_any_type(spark, request, tmp_path):
    """Also under a setting that changes how Arrow carries text, and from a file that changes afterwards."""
    spark.conf.set(large := "spark.sql.execution.arrow.useLargeVarTypes", "true")
    request.addfinalizer(lambda: spark.conf.unset(large))
    (path := tmp_path / "ids.csv").write_text("".join(f"{row}\n" for row in range(100, 140)))
    expressions = {
        "id": "double(_c0) + 1e7",
        "to": "map('a', md5(_c0))",
        "table": "struct(_c0, _c0)",
        "a`b": "cast(_c0 as decimal(10, 2))",
        "seen": "timestamp_seconds(int(_c0) * 86400)",
        "nothing": "null",
        "bytes": "unhex(md5(_c0))",
        "age": "make_ym_interval(int(_c0))",
        "json": "parse_json(_c0)",
        "имя": "concat('Жанна ', sha1(_c0))",
    }
    frame = spark.read.csv(str(path), "_c0 string").select(*map(sf.expr, expressions.values())).toDF(*expressions)
    result = samegrain.spark.resolve(frame, id="id", must_match=[(10_000_100, 10_000_101)])
    assert result.frame.dtypes[:-2] == frame.dtypes
    found = [row.cluster_id for row in result.frame.select("id", "cluster_id").orderBy("id").collect()]
    assert len(found) == 40
    assert found[0] == found[1]
    assert "Жанна" in result.report()

    path.write_text(path.read_text().replace("139", "999"))
    with pytest.raises(PySparkException, match="an id that it lacked"):
        result.frame.select("cluster_id").collect()


def test_a_repeated_id_of_bytes_is_named(spark):
    frame = spark.createDataFrame([(b"\xff", "ann"), (b"\xff", "bob")], "id binary, name string")
    with pytest.raises(InvalidInput, match="'FF' names several"):
        samegrain.spark.dedupe(frame, id="id")


def link_in_halves(spark: SparkSession):
    left = spark.createDataFrame(RECORDS[:500])
    right = spark.createDataFrame(RECORDS[500:].rename_columns({"family": "surname"})).withColumn("rank", sf.lit(1))
    never = spark.createDataFrame([(0, 500)], "left_id int, right_id int")
    linked = samegrain.spark.link(left, right, id="the.id", never_match=never)
    assert linked._plan.to_proto(spark.client).ByteSize() < 1_000_000
    assert len(spark.catalog.listTables()) == 1
    found = linked.orderBy(ID).toArrow()
    assert found.column_names == [*RECORDS.column_names, "surname", "rank", "source", "cluster_id", "match_score"]
    assert found["source"].to_pylist() == ["left"] * 500 + ["right"] * (len(RECORDS) - 500)
    assert f1(found["cluster_id"], ENTITIES, 500) > 0.95


def sample_without_listed_pairs(spark: SparkSession):
    """The form is also the same, side for side, however Spark partitions its joins."""
    result = samegrain.spark.resolve(spark.createDataFrame(RECORDS[:300]), id="the.id", review_sample=20)
    assert len(result.review) == 20
    spark.conf.set("spark.sql.shuffle.partitions", 3)
    spark.conf.set("spark.sql.adaptive.coalescePartitions.enabled", False)
    assert replace(result).review == result.review


def test_through_spark_connect(spark):
    address = f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"
    done = subprocess.run([sys.executable, "-c", CONNECTED, address], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": None}, "unique ids"),
        ({"id": "ident"}, "no column 'ident'"),
        ({"must_agree": "borne"}, "Did you mean 'born'"),
        ({"kind": {"born": "birthday"}}, "Unknown kind"),
        ({"block": "prefix(town)"}, "takes a column and a length"),
        ({"treshold": 0.9}, "Did you mean 'threshold'"),
        ({"scorer": "jaro", "threshold": 0.9}, "which columns to compare"),
        ({"dataset": "people"}, "takes no dataset"),
        ({"recipe": "version = 99"}, "version|format"),
    ],
)
def test_a_bad_option_fails_before_any_stage(spark, options, message):
    frame = spark.createDataFrame(RECORDS).where(sf.raise_error("a stage ran").isNull())
    with pytest.raises(InvalidInput, match=message):
        samegrain.spark.dedupe(frame, **{"id": "the.id"} | options)


def test_each_record_needs_an_id(spark):
    with pytest.raises(InvalidInput, match="1 of the records have no id"):
        samegrain.spark.dedupe(spark.createDataFrame([(1, "ann"), (None, "bob")], "id int, name string"), id="id")
