import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from samegrain.errors import Internal, LimitExceeded
from samegrain.local import start
from samegrain.matching import pipeline, registry
from samegrain.matching.work import Stage, Task
from tests.jobs.cluster import EXPLICIT, people, same
from tests.support.services import eventually

HOOK = {}


def hooked(inputs, params):
    return HOOK["task"](inputs, params)


@pytest.fixture
def with_tasks(monkeypatch):
    """Makes every job begin with a stage of tasks that call a given function."""

    def install(function, count, inputs=None):
        def resolve(tables, options, runner):
            tasks = [Task(("all",), {"number": number}, 0.01, 1) for number in range(count)]
            list(runner.run(Stage("hooked", "hooked", {"all": inputs or {}}, tasks)))
            return real(tables, options, runner)

        real = pipeline.resolve
        monkeypatch.setitem(HOOK, "task", function)
        monkeypatch.setitem(registry.KERNELS, "hooked", f"{__name__}:hooked")
        monkeypatch.setattr(pipeline, "resolve", resolve)

    return install


def test_a_plain_dedupe_leaves_nothing_behind(home):
    before = set(threading.enumerate())
    with start() as sg:
        sg.dedupe(people(), **EXPLICIT)
        assert sg.jobs.list() == []
    assert [path for path in home.iterdir() if not path.name.startswith("store.sqlite")] == []
    assert not any(people()["name"][0].as_py().encode() in path.read_bytes() for path in home.iterdir())
    eventually(lambda: set(threading.enumerate()) <= before)


def test_threads_read_the_arrays_where_they_are(with_tasks):
    array, shared = np.arange(100), []
    with_tasks(lambda inputs, _: shared.append(np.shares_memory(inputs["x"], array)) or {}, 3, {"x": array})
    with start() as sg:
        sg.dedupe(people(), **EXPLICIT)
    assert shared == [True] * 3


def test_an_interrupt_starts_no_more_tasks(with_tasks):
    began, go_on = [], threading.Event()
    with_tasks(lambda *_: began.append(1) or (go_on.wait(60) and {}), 100)

    def interrupt(status):
        eventually(lambda: len(began) == 2)
        raise KeyboardInterrupt

    with start() as sg:
        with pytest.raises(KeyboardInterrupt):
            sg.dedupe(people(), workers=2, progress=interrupt, **EXPLICIT)
        go_on.set()
    assert len(began) == 2


def test_a_fault_in_a_task_fails_the_job_and_spares_the_threads(with_tasks):
    with_tasks(lambda _, params: {} if params["number"] != 3 else 1 / 0, 9)
    with start() as sg:
        with pytest.raises(Internal, match=r"test_embedded\.py.*ZeroDivisionError"):
            sg.dedupe(people(), workers=1, **EXPLICIT)
        HOOK["task"] = lambda *_: {}
        assert sg.dedupe(people(), workers=1, **EXPLICIT).summary["clusters"]


def test_outputs_cannot_pile_up_without_bound(with_tasks):
    go_on = threading.Event()
    with_tasks(lambda _, params: (params["number"] or go_on.wait(60)) and {"x": np.zeros(100_000)}, 9)
    with start(max_buffered_mb=1) as sg:
        with pytest.raises(LimitExceeded, match="threshold"):
            sg.dedupe(people(), workers=2, **EXPLICIT)
        go_on.set()


def test_coordinators_that_share_a_home_keep_to_their_own_jobs(with_tasks, home):
    go_on = threading.Event()
    with_tasks(lambda *_: go_on.wait(60) and {}, 1)
    with start() as sg:
        held = sg.jobs.submit(people(), **EXPLICIT)
        script = (
            "from samegrain.local import start\n"
            "with start() as sg:\n"
            "    sg.jobs.wait(sg.jobs.submit({'name': ['a', 'a']}, scorer='jaro', threshold=1).id)\n"
            "    print(*(job.state for job in sg.jobs.list()))"
        )
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "succeeded\n"
        assert sg.jobs.status(held.id).state == "running"
        go_on.set()
        assert sg.jobs.result(held.id).inputs == [people()]
        assert len(sg.jobs.list()) == 2


def test_closing_cancels_a_submitted_job_and_removes_its_input(with_tasks, home):
    go_on = threading.Event()
    with_tasks(lambda *_: go_on.wait(60) and {}, 1)
    with start() as sg:
        job = sg.jobs.submit(people(), **EXPLICIT)
    go_on.set()
    with start() as sg:
        assert sg.jobs.status(job.id).state == "cancelled"
    assert not any((home / "jobs/embedded").iterdir())


def test_one_client_serves_many_threads():
    with start(max_running_jobs=2) as sg, ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(lambda _: sg.dedupe(people(), **EXPLICIT), range(12))
    assert all(same(other, first) for other in others)
