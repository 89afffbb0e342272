"""The peer of `benchmarks.spark`: the model of the shared DuckDB peer, on Splink's Spark back end.

It runs in the peers' environment: python -m benchmarks.splink_on_spark MASTER IN.parquet OUT.parquet SCRATCH
"""

import sys
from pathlib import Path

from splink import Linker, SettingsCreator, SparkAPI, block_on
from splink import comparison_library as library
from splink.backends.spark import similarity_jar_location

from tests.support.spark import session

RULES = [
    "first_name:3 surname:4",
    *("surname dob", "first_name dob", "postcode first_name", "postcode surname", "dob birth_place"),
    *(f"postcode:3 {other}" for other in ("dob", "first_name", "surname")),
    "first_name:2 surname:2 dob:4",
]
STRICT_RULES = ["first_name surname dob", "first_name:2 surname postcode:2", "dob postcode"]
CUT = 0.95


def rule(text: str):
    """COLUMN:N is its first N characters."""
    parts = (part.partition(":") for part in text.split())
    return block_on(*(f"substr({name}, 1, {length})" if length else name for name, _, length in parts))


def main(master: str, source: str, out: str, scratch: str) -> None:
    settings = {
        "spark.jars": similarity_jar_location(),
        "spark.executor.cores": 1,
        "spark.executor.memory": "5g",
        "spark.driver.memory": "3g",
        "spark.sql.ansi.enabled": "false",  # or a mistyped date is an error
        "spark.sql.shuffle.partitions": 10,  # five for each core, as Splink's guide advises
        "spark.default.parallelism": 10,
    }
    with session(Path(scratch), master, **settings) as spark:
        spark.sparkContext.setCheckpointDir(f"{scratch}/checkpoints")
        rows = spark.read.parquet(source).selectExpr("*", "first_name || ' ' || surname as full_name")
        exact = [
            library.ExactMatch(name).configure(term_frequency_adjustments=True)
            for name in ("birth_place", "occupation")
        ]
        model = SettingsCreator(
            "dedupe_only",
            [
                library.ForenameSurnameComparison(
                    "first_name", "surname", forename_surname_concat_col_name="full_name"
                ),
                library.DateOfBirthComparison("dob", input_is_string=True),
                library.PostcodeComparison("postcode"),
                *exact,
            ],
            [*map(rule, RULES)],
            unique_id_column_name="id",
        )
        linker = Linker(SparkAPI(spark_session=spark).register(rows), model)
        linker.training.estimate_probability_two_random_records_match([*map(rule, STRICT_RULES)], recall=0.6)
        linker.training.estimate_u_using_random_sampling(max_pairs=1e7, seed=2)
        for text in ("first_name surname", "dob"):
            linker.training.estimate_parameters_using_expectation_maximisation(
                rule(text), estimate_without_term_frequencies=True
            )
        pairs = linker.inference.predict(threshold_match_probability=CUT)
        clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, CUT)
        clusters.as_spark_dataframe().select("id", "cluster_id").write.mode("overwrite").parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
