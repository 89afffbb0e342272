"""An active job, in its two kinds: stored with its inputs and result, or in memory for a caller in this process."""

import dataclasses
import json
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from samegrain.balancing.usage import WorkerUsage
from samegrain.er_coordinator.jobs.state import JobRecord, State
from samegrain.er_coordinator.jobs.store.archive import Archive
from samegrain.errors import SamegrainError
from samegrain.jobs.bundles import Buffer, pack, unpack
from samegrain.jobs.transfer import pack_resolution, read_input
from samegrain.logs import log
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution
from samegrain.proto.v1.jobs_pb2 import JobError


def _without_result(state: State, error: JobError) -> dict[str, Any]:
    cause = {"kind": error.kind, "reason": error.reason, "message": error.message}
    return {"state": state, "error": cause, "ended_s": time.time(), "files": {}, "checkpoints": (), "size": 0}


class Job(ABC):
    def __init__(self, record: JobRecord) -> None:
        self.record, self.id = record, record.id
        self.done = threading.Event()
        self._lock = threading.Lock()

    def change(self, **fields: Any) -> bool:
        """Once a job has finished nothing changes it, and this gives False."""
        with self._lock:
            if self.record.finished:
                return False
            record = dataclasses.replace(self.record, **fields)
            self._save(record)
            self.record = record
        if record.finished:
            self.done.set()
            log.info("job finished", job=self.id, state=record.state, reason=record.error and record.error["reason"])
        return True

    def end(self, state: State, error: JobError) -> None:
        """Without a result, so its input is dropped too."""
        self.change(**_without_result(state, error))

    def abandon(self, error: JobError) -> None:
        """Fail it though the store refuses writes, so that its watchers do not wait for ever.

        The store still has it as unfinished. Its inputs are deleted first, so that no later leader can run it.
        """
        self._delete_inputs()
        with self._lock:
            if not self.record.finished:
                self.record = dataclasses.replace(self.record, **_without_result(State.FAILED, error))
        self.done.set()

    def succeed(self, resolution: Resolution, usage: Sequence[WorkerUsage], restored_tasks: int) -> None:
        fields = self._keep(resolution, usage)
        self.change(state=State.SUCCEEDED, ended_s=time.time(), checkpoints=(), restored_tasks=restored_tasks, **fields)

    def tidy(self) -> None:  # noqa: B027
        """Delete the files that its record does not name. Call it only when no write of that record is in doubt."""

    def remove(self) -> None:  # noqa: B027
        """Delete its record and its files."""

    def _delete_inputs(self) -> None:  # noqa: B027
        """Raises unless they are gone."""

    @abstractmethod
    def options(self) -> Options: ...

    @abstractmethod
    def tables(self, note: Callable[[str], object]) -> list[pa.Table]: ...

    @abstractmethod
    def usage(self) -> Sequence[WorkerUsage]: ...

    @abstractmethod
    def _keep(self, resolution: Resolution, usage: Sequence[WorkerUsage]) -> dict[str, Any]:
        """Gives the fields of the record that change."""

    @abstractmethod
    def _save(self, record: JobRecord) -> None: ...


class InMemoryJob(Job):
    """Its caller is in this process and waits for it, so nothing is stored."""

    resolution: Resolution

    def __init__(self, record: JobRecord, tables: Sequence[pa.Table], options: Options) -> None:
        super().__init__(record)
        self._tables, self._options = tables, options
        self._usage: Sequence[WorkerUsage] = ()

    def options(self) -> Options:
        return self._options

    def tables(self, note: Callable[[str], object]) -> list[pa.Table]:
        return list(self._tables)

    def usage(self) -> Sequence[WorkerUsage]:
        return self._usage

    def _keep(self, resolution: Resolution, usage: Sequence[WorkerUsage]) -> dict[str, Any]:
        self.resolution, self._usage = resolution, usage
        return {}

    def _save(self, record: JobRecord) -> None:
        pass


class StoredJob(Job):
    def __init__(self, record: JobRecord, archive: Archive) -> None:
        super().__init__(record)
        self.files, self._archive = archive.files, archive
        self._sizes = dict.fromkeys(record.named_files(), 0)

    def write(self, kind: str, parts: Iterable[Buffer]) -> str:
        name, size = self.files.add(self.id, kind, parts)
        self._sizes[name] = size
        return name

    def enter(self, files: dict[str, str]) -> None:
        """The upload is complete, and from here on the job exists."""
        self.change(**self._naming(files))

    def options(self) -> Options:
        return Options.from_json(bytes(self.files.read(self.record.files["options"])))

    def tables(self, note: Callable[[str], object]) -> list[pa.Table]:
        if "notes" in self.record.files:  # from reading its connections
            for sentence in json.loads(bytes(self.files.read(self.record.files["notes"]))):
                note(sentence)
        return [
            read_input(self.files.read(self.record.files[f"input{number}"]), **given, note=note)
            for number, given in enumerate(self.record.inputs)
        ]

    def usage(self) -> Sequence[WorkerUsage]:
        return [WorkerUsage(**fields) for fields in unpack(self.files.read(self.record.files["usage"]))[1]]

    def remove(self) -> None:
        self._archive.remove(self.record)

    def tidy(self) -> None:
        try:
            self.files.delete(self._sizes.copy().keys() - self.record.named_files())
        except SamegrainError as error:
            log.warning("files are left for the next sweep", job=self.id, reason=error.reason)

    def _delete_inputs(self) -> None:
        self._archive.records.confirm_lead()
        self.files.delete(self.record.files.values())

    def _keep(self, resolution: Resolution, usage: Sequence[WorkerUsage]) -> dict[str, Any]:
        files = {
            "resolution": self.write("resolution", pack_resolution(resolution)),
            "usage": self.write("usage", pack({}, [dataclasses.asdict(worker) for worker in usage])),
        }
        return self._naming(files)

    def _naming(self, files: dict[str, str]) -> dict[str, Any]:
        size = self.record.size + sum(self._sizes[name] for name in files.values())
        return {"files": {**self.record.files, **files}, "size": size}

    def _save(self, record: JobRecord) -> None:
        self._archive.save(record)
