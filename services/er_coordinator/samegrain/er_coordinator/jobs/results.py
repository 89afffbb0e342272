"""The files of a job that has succeeded, as FetchResult gives them."""

import json
from collections.abc import Iterable

from samegrain.er_coordinator.jobs.job import StoredJob
from samegrain.errors import InvalidInput
from samegrain.jobs.bundles import FORMAT_VERSION, Buffer, pack_format_1, unpack
from samegrain.jobs.transfer import table_file, unpack_resolution
from samegrain.proto.v1 import jobs_pb2 as pb


def stored(job: StoredJob, request: pb.FetchResultRequest) -> Iterable[Buffer] | None:
    """A part that is kept as it is sent."""
    role = {
        pb.RESULT_PART_INPUT: f"input{request.input}",
        pb.RESULT_PART_OPTIONS: "options",
        pb.RESULT_PART_RESOLUTION: "resolution" if request.bundle_format >= FORMAT_VERSION else None,
    }.get(request.part)
    if role and role not in job.record.files:
        raise InvalidInput(f"Job {job.id} has no input {request.input}.")
    return job.files.stream(job.record.files[role]) if role else None


def rendered(job: StoredJob, request: pb.FetchResultRequest) -> Buffer:
    """A part that is made on demand, in memory."""
    from samegrain.tables import results
    from samegrain.tables.results.pairs import pairs_table, review_table

    bundle = job.files.read(job.record.files["resolution"])
    if request.part == pb.RESULT_PART_RESOLUTION:
        return pack_format_1(*unpack(bundle))
    resolution = unpack_resolution(bundle)
    if request.part == pb.RESULT_PART_SUMMARY:
        return json.dumps(resolution.summary).encode()
    if request.part == pb.RESULT_PART_RECIPE:
        if resolution.recipe is None:
            raise InvalidInput("With a scorer nothing is learned, so there is no recipe.", "NOT_KEPT")
        return resolution.recipe.encode()
    inputs = job.tables(note=lambda _: None)
    if request.part in (pb.RESULT_PART_UNSPECIFIED, pb.RESULT_PART_TABLE):
        table = results.result_table(inputs, resolution)
    elif request.part == pb.RESULT_PART_UNIQUE:
        table = results.unique_table(inputs, resolution)
    elif request.part == pb.RESULT_PART_PAIRS:
        table = pairs_table(inputs, resolution, job.options().id)
    elif request.part == pb.RESULT_PART_REVIEW:
        table = review_table(inputs, resolution, job.options().id)
    else:
        raise InvalidInput(f"There is no result part {request.part}.")
    return table_file(table, request)
