"""The coordinator of a cluster, which runs jobs only while it is the elected leader."""

import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path

from samegrain.er_coordinator import metrics
from samegrain.er_coordinator.archive import Archive
from samegrain.er_coordinator.bodies import Body
from samegrain.er_coordinator.dispatch import Dispatcher
from samegrain.er_coordinator.files import Files, Folder
from samegrain.er_coordinator.office import Office
from samegrain.er_coordinator.records import Deposed, Records
from samegrain.er_coordinator.seat import Seat
from samegrain.er_coordinator.settings import Settings
from samegrain.er_coordinator.streams import Crew
from samegrain.errors import InvalidInput, SamegrainError, Unavailable
from samegrain.jobs.roster import LEADER_KEY
from samegrain.jobs.warming import load_kernels
from samegrain.rpc.logs import log
from samegrain.rpc.remote import DRAINING
from samegrain.rpc.rota import NO_MEMBER
from samegrain.rpc.service import Host
from samegrain.store import Election, Put, Session, Unchanged, absent, decode, encode

PREFIX = "jobs/cluster/"
SWEEP_S = 60.0
RETRY_S = 0.5
POLL_S = 0.02


class Term:
    """One unbroken spell of leading. All that it holds in memory ends with it."""

    def __init__(self, host: Host, settings: Settings, body: Body, files: Files, seat: Unchanged) -> None:
        self._host, self._settings, self._body, self._files, self._seat = host, settings, body, files, seat
        self.opened: tuple[Office, Crew] | None = None
        self.hindrance: SamegrainError | None = None
        self._ended = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._serve, name="term", daemon=True).start()

    def end(self) -> None:
        with self._lock:
            self._ended.set()
            if self.opened:
                for part in self.opened:
                    part.close()

    def _serve(self) -> None:
        pause_s = 0.0
        while not self._ended.wait(pause_s):
            try:
                (self.opened or self._open())[0].sweep()
                pause_s = min(SWEEP_S, self._settings.keep_jobs_hours * 3600)
            except SamegrainError as error:
                if self.opened or not self.hindrance:
                    log.warning("cannot reach the jobs for now", reason=error.reason, cause=str(error))
                self.hindrance, pause_s = error, SWEEP_S if self.opened else RETRY_S

    def _open(self) -> tuple[Office, Crew]:
        # A lease that lapses and recovers gives the same seat twice. This key shuts out the earlier spell's writes.
        store, key = self._host.store, PREFIX + "term"
        before = store.get(key)
        conditions = [self._seat, Unchanged(key, before.revision if before else 0)]
        with self._lock:
            revision = None if self._ended.is_set() else store.transact(conditions, [Put(key, encode({}))])
        if revision is None:
            raise Deposed
        records = Records(store, PREFIX, [self._seat, Unchanged(key, revision)])
        unfinished = [record for record in records.all() if not record.finished]
        archive = Archive(records, self._files, self._settings, shared=False)
        office = Office(self._host.instance, archive, Dispatcher(self._settings.worker_wait_s), self._body)
        crew = Crew(store, office.dispatcher)
        with self._lock:
            if self._ended.is_set():
                crew.close()
                raise Deposed
            office.resume(unfinished)
            self.opened = office, crew
        return self.opened


class Leadership(Seat):
    def __init__(self, host: Host, settings: Settings, body: Body) -> None:
        self._host, self._settings, self._body = host, settings, body
        self._term: Term | None = None
        self._resigned = False

    def start(self) -> None:
        host = self._host
        self._files = self._open_files()
        if self._settings.warm_up:
            load_kernels()
        metrics.follow(lambda: term.opened[0] if (term := self._term) and term.opened else None)
        self._session = Session(host.store, self._settings.lease_ttl_s)
        self._election = Election(host.store, self._session, LEADER_KEY, host.address, self._changed)

    def leader(self) -> str | None:
        """Waits out an election, so that callers see a pause and no error."""
        deadline_s = time.monotonic() + 2 * self._settings.lease_ttl_s
        while time.monotonic() < deadline_s:
            if self._resigned:
                raise Unavailable("this coordinator is shutting down: call again", DRAINING)
            if self._election.fence():
                if (term := self._term) and term.opened:
                    return None
            elif (address := self._election.leader()) not in (None, self._host.address):
                return address
            time.sleep(POLL_S)
        hindrance = (term := self._term) and term.hindrance
        cause = hindrance or "is the store up?"
        raise Unavailable(f"no coordinator is leading just now: {cause}", NO_MEMBER)

    def office(self) -> Office:
        return self._opened()[0]

    def crew(self) -> Crew:
        self.leader()
        return self._opened()[1]

    def drain(self) -> None:
        with suppress(SamegrainError):
            self.office().hand_over()
        self.stop()

    def stop(self) -> None:
        if not self._resigned:
            self._resigned = True
            self._election.close()
            self._changed(None)
            self._session.close()

    def _opened(self) -> tuple[Office, Crew]:
        if (term := self._term) and term.opened:
            return term.opened
        raise Deposed

    def _changed(self, seat: Unchanged | None) -> None:
        term, self._term = self._term, None
        if term:
            term.end()
        if seat:
            self._term = Term(self._host, self._settings, self._body, self._files, seat)

    def _open_files(self) -> Files:
        """In a place named in the store, so that a cluster never sweeps away the files of another."""
        store, key = self._host.store, PREFIX + "place"
        store.transact([absent(key)], [Put(key, encode({"name": secrets.token_hex(8)}))])
        entry = store.get(key)
        assert entry
        root, name = self._settings.job_files or str(self._host.home / "jobs"), decode(entry)["name"]
        if root.startswith("s3://"):
            from samegrain.er_coordinator.bucket import Bucket

            return Bucket(f"{root.rstrip('/')}/{name}", self._host.home)
        if "://" in root:
            raise InvalidInput("--job-files is a folder or s3://BUCKET/PREFIX", "INVALID_SETTINGS")
        folder = Path(root).expanduser() / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Folder(folder)
