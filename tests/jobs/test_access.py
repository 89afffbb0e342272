import pytest

from samegrain.client import connect
from samegrain.errors import PermissionDenied
from samegrain.proto.v1.workers_pb2 import WorkRequest
from samegrain.proto.v1.workers_pb2_grpc import WorkerServiceStub
from tests.jobs.cluster import EXPLICIT, people
from tests.support.services import eventually
from tests.support.tls import secure_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with secure_cluster(tmp_path_factory.mktemp("secure")) as running:
        running.admin.acl.allow("team-*", "create", "jobs")
        yield running


def allowed(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except PermissionDenied:
        return False
    return True


def test_a_job_is_its_owners_until_it_is_granted(cluster):
    ann, bob = cluster.client("team-ann"), cluster.client("team-bob")
    eventually(lambda: allowed(ann.jobs.list))
    job = ann.dedupe(people(), request_id="nightly", **EXPLICIT).status
    assert job.owner == "team-ann"
    assert bob.jobs.list() == []
    calls = bob.jobs.status, bob.jobs.wait, bob.jobs.result, bob.jobs.cancel, bob.jobs.delete
    assert not any(allowed(call, job.id) for call in calls)

    cluster.admin.acl.allow("team-bob", "describe", f"jobs/{job.id}")
    eventually(lambda: [listed.id for listed in bob.jobs.list()] == [job.id])
    assert [allowed(call, job.id) for call in calls] == [True, True, False, False, False]
    cluster.admin.acl.allow("team-bob", "read", f"jobs/{job.id}")
    eventually(lambda: allowed(bob.jobs.result, job.id))

    assert bob.jobs.submit(people(), request_id="nightly", **EXPLICIT).id != job.id
    ann.jobs.delete(job.id)
    assert people()["name"][0].as_py() not in cluster.log()


def test_submitting_needs_a_rule(cluster):
    assert not allowed(cluster.client("stranger").dedupe, people(), **EXPLICIT)


def test_only_a_worker_may_join_and_it_may_do_nothing_else(cluster):
    with pytest.raises(PermissionDenied):
        next(cluster.admin.transport.stub(WorkerServiceStub).Work(iter([WorkRequest(join="me")])))
    with connect(cluster.address, certs=cluster.certs.service("worker")) as worker:
        assert not allowed(worker.jobs.list)
