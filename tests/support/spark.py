"""Spark on loopback: in this process's JVM, or as a standalone cluster of processes."""

import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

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


def standalone(folder, stack):
    """A master, and a worker with two cores. Gives the master's URL and the worker's process."""
    import pyspark

    from tests.support.daemons import Daemon, steady_port

    os.environ.update(LOOPBACK, SPARK_HOME=str(Path(pyspark.__file__).parent), SPARK_DAEMON_MEMORY="256m")
    os.environ.update(SPARK_LOCAL_DIRS=str(folder / "scratch"), PYSPARK_PYTHON=sys.executable)
    os.environ["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"

    def start(role, *arguments):
        port, launcher = steady_port(), Path(os.environ["SPARK_HOME"], "bin/spark-class")
        addresses = "--host", "127.0.0.1", "--port", port, "--webui-port", steady_port()
        command = [launcher, f"org.apache.spark.deploy.{role.lower()}.{role}", *addresses, *arguments]
        daemon = Daemon([*map(str, command)], port, folder / f"{role}.log")
        stack.callback(daemon.kill, signal.SIGTERM)
        daemon.start()
        daemon.wait_until(daemon.listening)
        return daemon

    url = f"spark://127.0.0.1:{start('Master').port}"
    return url, start("Worker", "--cores", 2, "--memory", "12g", "--work-dir", folder / "work", url).process
