"""Spark on loopback: in this process's JVM, or as a standalone cluster of processes."""

import os
import sys
from contextlib import contextmanager

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost", "AWS_EC2_METADATA_DISABLED": "true"}


@contextmanager
def session(folder, master="local[2]", **settings):
    from pyspark.sql import SparkSession

    os.environ.update(LOOPBACK, PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master(master)
    defaults = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.local.dir": str(folder / "scratch"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    spark = builder.config(map=defaults | settings).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()
