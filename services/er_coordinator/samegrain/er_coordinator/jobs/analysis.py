"""Answers about jobs that have succeeded: why a pair matched, how two results differ, and how good one is."""

from dataclasses import asdict
from typing import IO

import pyarrow as pa

from samegrain.er_coordinator.jobs.job import StoredJob
from samegrain.jobs.transfer import table_file, unpack_resolution
from samegrain.matching.diff import diff
from samegrain.matching.evaluation import evaluate
from samegrain.matching.resolution import Resolution
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.tables.read import read_bytes
from samegrain.tables.results import result_table


def explain_pair(job: StoredJob, request: pb.ExplainPairRequest) -> pb.ExplainPairResponse:
    from samegrain.matching.verdict import explain

    inputs, resolution = _parts(job)
    found = asdict(explain(inputs, job.options(), resolution, request.left, request.right))
    del found["records"]
    return pb.ExplainPairResponse(threshold=found.pop("cut"), **found)


def write_diff(old: StoredJob, new: StoredJob, request: pb.DiffJobsRequest, file: IO[bytes]) -> pb.DiffCounts:
    found = diff(result_table(*_parts(old)), result_table(*_parts(new)), id=request.id_column or new.options().id)
    file.write(table_file(found.table, request))
    return pb.DiffCounts(**asdict(found.counts))


def evaluate_job(job: StoredJob, request: pb.EvaluateJobRequest) -> pb.EvaluateJobResponse:
    truth = read_bytes(request.truth, request.truth_name or "the truth", note=lambda _: None)
    id_column = request.id_column or job.options().id or ""
    found = evaluate(result_table(*_parts(job)), truth, id=id_column, entity=request.entity_column or None)
    return pb.EvaluateJobResponse(**asdict(found))


def _parts(job: StoredJob) -> tuple[list[pa.Table], Resolution]:
    return job.tables(note=lambda _: None), unpack_resolution(job.files.read(job.record.files["resolution"]))
