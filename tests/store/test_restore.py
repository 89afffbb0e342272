"""Ceilings are raised only in a store whose members have all been restored."""

from samegrain.idgen import ledger_store
from samegrain.idgen.settings import Settings
from tests.support.etcd import Etcd
from tests.support.services import eventually, samegrain


def raise_ceilings(endpoints, status):
    return samegrain("cluster", "raise-ceilings", "--etcd", ",".join(endpoints), status=status).stderr


def test_a_partial_restore_is_refused_and_a_whole_one_is_not(etcd_cluster, tmp_path):
    etcd = etcd_cluster
    ledger_store.agree_on_layout(etcd.store(), Settings())
    etcd.ctl("snapshot", "save", tmp_path / "backup")

    etcd.restore(tmp_path / "backup", only=["m0", "m1"])
    eventually(lambda: etcd.ctl("get", "any", check=False).returncode == 0)
    refusal = raise_ceilings(etcd.endpoints, status=1)
    assert etcd.endpoints[2] in refusal and "Every member must be restored" in refusal
    assert not any(ceiling.ms for ceiling in ledger_store.read(etcd.store(etcd.endpoints[:1])).ledger.ceilings)

    etcd.restore(tmp_path / "backup")
    assert "Raised every ceiling" in raise_ceilings(etcd.endpoints, status=0)


def test_endpoints_of_two_clusters_are_refused(etcd):
    with Etcd() as other:
        assert "hold different stores" in raise_ceilings(etcd.endpoints + other.endpoints, status=1)
