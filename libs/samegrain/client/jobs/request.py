"""From a caller's inputs and keywords to the job that is submitted."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from samegrain.client.jobs.options import JobKeywords
from samegrain.errors import InvalidInput
from samegrain.hashing.messages import message
from samegrain.matching.options import Options, suggest
from samegrain.proto.v1.jobs_pb2 import JobInput, JobSpec

if TYPE_CHECKING:
    from samegrain.jobs.transfer import Upload


@dataclasses.dataclass(frozen=True)
class ServerFile:
    """An input that the coordinator reads itself, from under one of its --input-roots."""

    path: str


class Request(NamedTuple):
    upload: "Upload"
    options: Options
    indexes: list[Any]
    """As `Result.indexes`."""


def prepare(sources: Sequence[Any], options: Options | None, given: JobKeywords) -> Request:
    from samegrain.jobs.transfer import Upload
    from samegrain.tables.options import ReadOptions
    from samegrain.tables.read import read_table

    options = job_options(options, given)
    workers, names = given.get("workers"), given.get("names") or [*map(_name, sources)]
    if workers is not None and not (isinstance(workers, int) and 0 < workers < 1 << 31):
        raise _invalid(f"workers is a whole number from 1, not {workers!r}.")
    if len(names) < len(sources):
        raise _invalid(f"names needs one for each of the {len(sources)} inputs.")
    names = [name.encode(errors="replace").decode() for name in names[: len(sources)]]
    options = options.for_inputs(names)

    spec = JobSpec(
        options_json=options.to_json(defaults=False),
        request_id=given.get("request_id", ""),
        balancer=given.get("balancer", ""),
        whole_blocks=given.get("whole_blocks", False),
        max_workers=workers or 0,
    )
    tables, reading = {}, _part(given, ReadOptions)
    for number, (source, name) in enumerate(zip(sources, names, strict=True)):
        if isinstance(source, ServerFile):
            told = {name: value for name, value in vars(ReadOptions(**reading)).items() if name != "note"}
            told["sheet"] = None if told["sheet"] is None else str(told["sheet"])
            spec.inputs.append(message(JobInput, server_path=os.fspath(source.path), reading=told))
        else:
            tables[number] = read_table(source, **reading)
            spec.inputs.add(name=name or "a table", arrow=True)
    indexes = [source.index if hasattr(source, "iloc") else None for source in sources]
    return Request(Upload(spec, tables), options, indexes)


def job_options(options: Options | None, given: JobKeywords) -> Options:
    """With the keywords that are its fields."""
    if unknown := sorted(given.keys() - JobKeywords.__annotations__.keys()):
        raise _invalid(f"Unknown option {unknown[0]!r}. {suggest(unknown[0], JobKeywords.__annotations__)}")
    return dataclasses.replace(options or Options(), **_with_files_read(_part(given, Options)))


def _name(source: Any) -> str:
    from samegrain.tables.files import display_name

    if isinstance(source, ServerFile):
        return os.fspath(source.path)
    return display_name(source) if isinstance(source, str | os.PathLike) else ""


def _with_files_read(keywords: dict[str, Any]) -> dict[str, Any]:
    from samegrain.tables.files import read_text
    from samegrain.tables.labels import read_answers, read_pairs

    if isinstance(keywords.get("recipe"), os.PathLike):
        keywords["recipe"] = read_text(keywords["recipe"])
    labels = keywords.get("labels")
    tables = [labels] if _is_table(labels) else labels if isinstance(labels, list | tuple) else []
    if tables and all(map(_is_table, tables)):
        del keywords["labels"]
        for name, read in read_answers(tables)._asdict().items():
            if read or name == "labels":
                keywords[name] = [*(keywords.get(name) or ()), *read]
    for name in ("must_match", "never_match"):
        if _is_table(keywords.get(name)):
            keywords[name] = read_pairs(keywords[name])
    return keywords


def _is_table(pairs: Any) -> bool:
    """A file, a frame or a list of dicts, as opposed to tuples."""
    if isinstance(pairs, list):
        return bool(pairs) and isinstance(pairs[0], Mapping)
    return isinstance(pairs, str | os.PathLike) or hasattr(pairs, "columns")


def _part(keywords: Mapping[str, Any], of: Any) -> dict[str, Any]:
    return {field.name: keywords[field.name] for field in dataclasses.fields(of) if field.name in keywords}


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "INVALID_OPTIONS")
