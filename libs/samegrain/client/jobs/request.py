"""From a caller's inputs and keywords to the job that is submitted."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from samegrain.client.jobs.options import JobKeywords
from samegrain.errors import InvalidInput
from samegrain.hashing.messages import message
from samegrain.matching.options import Options, suggest
from samegrain.proto.v1.jobs_pb2 import JobInput, JobOutput, JobSpec
from samegrain.tables.connectors import urls

if TYPE_CHECKING:
    from samegrain.jobs.transfer import Upload
    from samegrain.tables.connectors.interface import WriteOptions


@dataclasses.dataclass(frozen=True)
class ServerFile:
    """An input that the coordinator reads itself: a path under one of its --input-roots, or a connection:// URL."""

    path: str
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    """Reading options, such as `encoding`, for this input alone."""


class Request(NamedTuple):
    upload: "Upload"
    options: Options
    indexes: list[Any]
    """As `Result.indexes`."""
    output: "tuple[str, WriteOptions] | None"
    """Where the client is to write the result."""


def prepare(sources: Sequence[Any], options: Options | None, given: JobKeywords) -> Request:
    from samegrain.jobs.transfer import Upload
    from samegrain.tables.options import ReadOptions
    from samegrain.tables.read import read_table

    options = job_options(options, given)
    sources = urls.with_tables(sources, given.get("table"), given.get("query"))
    sources = [ServerFile(source) if urls.is_connection(source) else source for source in sources]
    workers, names = given.get("workers"), given.get("names") or [*map(_name, sources)]
    if workers is not None and not (isinstance(workers, int) and 0 < workers < 1 << 31):
        raise _invalid(f"workers is a whole number from 1, not {workers!r}.")
    if len(names) < len(sources):
        raise _invalid(f"names needs one for each of the {len(sources)} inputs.")
    names = [urls.shown(name).encode(errors="replace").decode() for name in names[: len(sources)]]
    options = options.for_inputs(names)

    spec = JobSpec(
        options_json=options.to_json(defaults=False),
        request_id=given.get("request_id", ""),
        balancer=given.get("balancer", ""),
        whole_blocks=given.get("whole_blocks", False),
        max_workers=workers or 0,
    )
    output = _output(spec, sources, given)
    tables, reading = {}, _part(given, ReadOptions)
    for number, (source, name) in enumerate(zip(sources, names, strict=True)):
        if isinstance(source, ServerFile):
            told = vars(ReadOptions(**reading | dict(source.reading))).copy()
            del told["note"]
            told["sheet"] = None if told["sheet"] is None else str(told["sheet"])
            spec.inputs.append(message(JobInput, **_on_server(source.path, name), reading=told))
        else:
            tables[number] = read_table(source, **reading)
            spec.inputs.add(name=name or "a table", arrow=True)
    indexes = [source.index if hasattr(source, "iloc") else None for source in sources]
    return Request(Upload(spec, tables), options, indexes, output)


def job_options(options: Options | None, given: JobKeywords) -> Options:
    """With the keywords that are its fields."""
    if unknown := sorted(given.keys() - JobKeywords.__annotations__.keys()):
        raise _invalid(f"Unknown option {unknown[0]!r}. {suggest(unknown[0], JobKeywords.__annotations__)}")
    return dataclasses.replace(options or Options(), **_with_files_read(_part(given, Options)))


def _name(source: Any) -> str:
    from samegrain.tables.files import display_name, input_name

    if isinstance(source, ServerFile):
        return (input_name if urls.is_url(source.path) else display_name)(source.path)
    return input_name(source) if isinstance(source, str | os.PathLike) else ""


def _on_server(path: str, name: str) -> dict[str, Any]:
    """The fields of a JobInput. No other URL is sent, since it may hold a password."""
    if urls.is_connection(path):
        return {"connection": _connection(path), "name": name}
    if urls.is_url(path):
        raise _invalid(f"The coordinator reaches {urls.shown(path)} only by a connection: give connection://NAME.")
    return {"server_path": os.fspath(path)}


def _connection(text: str) -> dict[str, str]:
    if not (url := urls.parse(text)) or url.parameters:
        raise _invalid("A connection's URL takes no parameters but table and query.")
    return {"name": url.host, "path": url.path, "table": url.table, "query": url.query}


def _output(spec: JobSpec, sources: Sequence[Any], given: JobKeywords) -> "tuple[str, WriteOptions] | None":
    """Puts a connection into the spec. Any other output is checked, and returned."""
    from samegrain.tables.connectors.interface import WriteOptions
    from samegrain.tables.connectors.sinks import check_all
    from samegrain.tables.shards import check_sharded

    out = urls.with_out_table(os.fspath(given.get("out") or ""), given.get("out_table"))
    how = WriteOptions(format=given.get("out_format"), replace=given.get("replace", False))
    if urls.is_connection(out):
        spec.output.CopyFrom(message(JobOutput, connection=_connection(out), replace=how.replace, format=how.format))
    elif out:
        check_sharded(out, paths := [own for own in sources if isinstance(own, str | os.PathLike)])
        check_all([(out, how)], paths)
        return out, how
    return None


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
