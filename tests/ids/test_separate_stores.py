"""Stores that know nothing of each other seldom make the same ID, and none is used by accident."""

import shutil
from types import SimpleNamespace

import psutil
import pytest

from samegrain.client import connect
from samegrain.errors import InvalidInput, WrongState
from samegrain.local import start
from tests.support.services import samegrain


def place(sg):
    parts = sg.ids.decode(sg.ids.generate("samegrain", "a")[0])
    return parts.datacenter, parts.namespace


def place_of(home, **settings):
    with start(home, **settings) as sg:
        return place(sg)


def test_each_home_starts_at_a_random_place_and_keeps_it(tmp_path):
    places = [place_of(tmp_path / str(number)) for number in range(24)]
    assert len(set(places)) >= 18
    assert len({datacenter for datacenter, _ in places}) > 1 and min(places)[0] >= 4
    assert place_of(tmp_path / "0") == places[0]


def test_clusters_start_at_random_places_apart_from_every_home(shared_etcd, launch):
    places = []
    for instance in [launch("idgen", **shared_etcd.flags()) for _ in range(4)]:
        with connect(instance.address) as sg:
            places.append(place(sg))
    assert len(set(places)) > 1 and max(places)[0] < 4


def test_a_copied_home_moves_to_another_namespace_and_takes_another_number(tmp_path):
    original = place_of(tmp_path / "original", datacenter=1)
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    copied = place_of(tmp_path / "copy")
    assert copied[0] == 1 and copied != original
    assert place_of(tmp_path / "copy", datacenter=2)[0] == place_of(tmp_path / "copy")[0] == 2
    for home in ("original", "copy"):
        with pytest.raises(WrongState, match="the settings ask for"):
            place_of(tmp_path / home, datacenter=3)
    assert place_of(tmp_path / "original") == original


def test_start_uses_the_cluster_that_the_environment_names(server, monkeypatch, tmp_path):
    monkeypatch.setenv("SAMEGRAIN_SERVER", server)
    with start() as remote, start(tmp_path) as embedded:
        assert remote.members() and not embedded.members()
    with pytest.raises(InvalidInput, match="SAMEGRAIN_SERVER"):
        start(datacenter=1)


@pytest.mark.parametrize("flags", [[], ["--sqlite", "--etcd=127.0.0.1:1"]])
def test_a_service_must_be_told_its_store(flags):
    assert "name one store" in samegrain("serve", "idgen", "--listen=127.0.0.1:0", *flags, status=1, timeout=60).stderr


def test_a_pod_issues_no_ids_of_its_own_without_a_number(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    with start() as sg:
        sg.ids.create_schema("shop")
        with pytest.raises(WrongState, match="SAMEGRAIN_SERVER"):
            sg.ids.generate("shop", "orders")
        assert place(sg)  # jobs still get their IDs
    with start(datacenter=2) as sg:
        assert sg.ids.decode(sg.ids.generate("shop", "orders")[0]).datacenter == 2


@pytest.mark.parametrize("kind", ["nfs4", "fuse.sshfs"])
def test_a_home_on_a_network_file_system_is_refused(tmp_path, monkeypatch, kind):
    mounts = {"/": "ext4", tmp_path / "net": kind, tmp_path / "net/disk": "xfs"}
    listed = [SimpleNamespace(mountpoint=str(folder), fstype=each) for folder, each in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    (tmp_path / "net").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "net")
    with pytest.raises(WrongState, match=f"network file system .{kind}"):
        place_of(tmp_path / "link/home")
    assert list((tmp_path / "net/home").iterdir()) == []
    assert place_of(tmp_path / "net/disk/home") and place_of(tmp_path / "network")
