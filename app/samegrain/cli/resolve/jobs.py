"""`samegrain job`."""

import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.progress import progress_bar, stopping_cleanly
from samegrain.cli.resolve.options import Inputs, Keeping, Matching, OutTable, Replace, Running, grouped
from samegrain.cli.resolve.outputs import REVIEW_SAMPLE, Outputs
from samegrain.client import Client
from samegrain.client.jobs import JobStatus
from samegrain.report.summary import aligned, duration, printable, worker_lines
from samegrain.tables.files import input_name

app = typer.Typer(help="Submit jobs to a cluster, and come back for them.")

Id = Annotated[str, Argument(help="As `job submit` printed it.")]


@app.command()
@connected
@grouped
def submit(
    sg: Client,
    files: Annotated[list[str], Argument(help="One file to deduplicate, or several to link.")],
    matching: Matching,
    inputs: Inputs,
    keeping: Keeping,
    running: Running,
    keep_pairs: Annotated[bool, Option("--keep-pairs", help="So that `job result` can write --pairs.")] = False,
    review_pairs: Annotated[int, Option(metavar="N", min=0, help="Keep so many for `job result --review`.")] = 0,
    top: Annotated[int, Option(metavar="N", min=0, help="Makes it a lookup, with so many rows for each query.")] = 0,
    on_server: Annotated[
        bool, Option("--on-server", help="The files are the coordinator's, under one of its --input-roots.")
    ] = False,
    review_sample: Annotated[int, Option(metavar="N", min=0, help=REVIEW_SAMPLE)] = 0,
    request_id: Annotated[str, Option(metavar="TEXT", help="Submitting it again gives the same job.")] = "",
    out: Annotated[
        str | None, Option("--out", "-o", metavar="connection://NAME", help="Where the job writes its table.")
    ] = None,
    out_table: OutTable = None,
    out_format: Annotated[str | None, Option(metavar="NAME", help="Of --out, whatever its name.")] = None,
    replace: Replace = False,
    wait: Annotated[bool, Option("--wait", help="Stay until it has finished. Embedded, this is always so.")] = False,
) -> None:
    """Start a job, and print its id."""
    files = inputs.locate(files)
    writing: dict[str, Any] = {"out": out, "out_table": out_table, "out_format": out_format, "replace": replace}
    with stopping_cleanly():
        options = matching.options(
            keep_pairs=keep_pairs, review=review_pairs, review_sample=review_sample, top=top, **vars(keeping)
        )
        sources = inputs.for_job(files, on_server)
        names = [input_name(file) for file in files]
        job = sg.jobs.submit(*sources, options=options, request_id=request_id, names=names, **vars(running), **writing)
        print(job.id, flush=True)
        if wait or sg.transport.embedded:
            with progress_bar() as progress:
                if error := sg.jobs.wait(job.id, progress).error:
                    raise error


@app.command("list")
@connected
def list_jobs(sg: Client) -> None:
    """List the jobs that you may see, newest first."""
    rows = [
        [job.id, job.state, job.owner, _submitted(job), duration(job.elapsed_s), ", ".join(job.inputs)]
        for job in sg.jobs.list()
    ]
    if rows:
        print(*map(printable, aligned([["id", "state", "owner", "submitted", "time", "inputs"], *rows], [4])), sep="\n")
    else:
        print("There are no jobs.", file=sys.stderr)


@app.command()
@connected
def status(sg: Client, id: Id) -> None:
    """Show where a job stands."""
    job = sg.jobs.status(id)
    counts = f"{job.fraction:.0%}, {job.tasks_done:,} of {job.tasks:,} tasks" if job.tasks else "no tasks yet"
    facts = {
        "id": job.id,
        "state": job.state,
        "owner": job.owner,
        "inputs": ", ".join(job.inputs),
        "output": job.output,
        "balancer": job.balancer,
        "submitted": _submitted(job),
        "time": duration(job.elapsed_s),
        "stage": job.stage and f"{job.stage}: {counts}",
        "workers": job.stage and str(job.workers),
        "restored": job.restored_tasks and f"{job.restored_tasks:,} tasks from checkpoints",
        "error": job.error and str(job.error),
    }
    lines = aligned([(name, value) for name, value in facts.items() if value])
    print(*map(printable, lines + worker_lines(job.usage)), sep="\n")


@app.command()
@connected
@grouped
def result(sg: Client, id: Id, outputs: Outputs) -> None:
    """Wait for a job, and write its result as `dedupe`, `link` or `lookup` would. Ctrl-C leaves the job running."""
    with stopping_cleanly():
        outputs.check(sg.jobs.status(id).inputs)
        with progress_bar(outputs.quiet) as progress:
            found = sg.jobs.result(id, progress)
        outputs.write(found)


@app.command()
@connected
def cancel(sg: Client, id: Id) -> None:
    """Stop a job, and print the state that it ended in."""
    print(sg.jobs.cancel(id).state)


@app.command()
@connected
def delete(sg: Client, id: Id) -> None:
    """Stop a job if need be, and remove it with its inputs and result."""
    sg.jobs.delete(id)


def _submitted(job: JobStatus) -> str:
    return f"{job.created:%Y-%m-%d %H:%M:%S} UTC"
