"""`samegrain route`."""

import gzip
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from samegrain.cli.route.maps import app
from samegrain.errors import SamegrainError
from samegrain.local import start
from tests.support.services import samegrain

KEYS = ["007", "Zoë", "NA", "a,b", " padded ", "42"]


def route(line, *more, status=0, **options):
    """In this process, which is much quicker than starting one."""
    result = CliRunner().invoke(app, [*line.split(), *map(str, more)], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result.stdout.splitlines()


def test_the_real_command_on_both_transports(server, name):
    for where in ([], ["--server", server]):
        assert samegrain("route", "create", name, "--shards", "a,b,c", *where).stdout == ""
        assert samegrain("route", "lookup", name, "acme", "42", *where).stdout == "a\nb\n"
    assert "no shard 'z'" in samegrain("route", "remove", name, "z", status=1).stderr


def test_a_lookup_loads_no_heavy_library():
    route("create m --shards a,b")
    command = [sys.executable, "-X", "importtime", "-m", "samegrain.cli", "route", "lookup", "m", "k"]
    loaded = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "mmh3" in loaded
    assert not loaded & {"numpy", "numba", "pyarrow", "polars", "sqlalchemy"}


@pytest.mark.parametrize(
    ("file", "content", "options"),
    [
        ("keys.txt", "\n".join(KEYS).encode(), ""),
        ("keys.txt", "\r\n".join([*KEYS, ""]).encode("utf-16"), ""),
        ("keys.txt", "\n".join(KEYS).encode("cp1252"), ""),
        ("keys.gz", gzip.compress("\n".join(KEYS).encode("utf-8-sig")), ""),
        ("keys.csv", "".join(f'x;"{key}"\n' for key in ["Tenant", *KEYS]).encode(), "--column tenant"),
        ("keys.jsonl", "\n".join(json.dumps({"key": key}) for key in KEYS).encode(), ""),
    ],
    ids=range(6),
)
def test_key_files_give_what_python_gives(tmp_path, file, content, options):
    route("create m --shards", ",".join(f"s{number}" for number in range(50)))
    (tmp_path / file).write_bytes(content)
    with start() as sg:
        expected = sg.router.map("m").shards([*KEYS[:-1], 42])
    assert route(f"lookup m {options} --file", tmp_path / file) == route("lookup m", *KEYS) == expected


def test_an_empty_line_between_keys_is_a_key_so_that_the_output_stays_in_step(tmp_path):
    route("create m --shards a,b,c,d,e")
    (tmp_path / "keys.txt").write_bytes(b"-5\r\n\r\nacme\r\n\r\n")
    assert route("lookup m --file", tmp_path / "keys.txt") == route("lookup m --", "-5", "", "acme")


def test_a_first_line_that_may_be_a_key_is_not_dropped(tmp_path):
    route("create m --shards a,b")
    (tmp_path / "keys.csv").write_text("acme\nglobex\n")
    with pytest.raises(SamegrainError, match="--column"):
        route("lookup m --file", tmp_path / "keys.csv")


def test_preview_stage_and_commit():
    route("create m --shards a,b")
    keys = [f"k{number}" for number in range(40)]
    old = route("lookup m", *keys)
    assert route("add m c --preview")[0] == "33.33% of keys move:"
    moved = route("add m c --file -", input="\n".join(keys))
    route("add m c --stage")
    assert route("staged m --file -", input="\n".join(keys)) == moved
    both = route("lookup m --owners", *keys)
    assert route("lookup m", *keys) == old
    route("commit m")
    new = route("lookup m", *keys)
    assert both == [f"{a}\t{b}" for a, b in zip(old, new, strict=True)]
    assert moved == ["\t".join(each) for each in zip(keys, old, new, strict=True) if each[1] != each[2]] != []


def test_overrides_and_show():
    route("create m --shards a,b,c --weight a=2 --label b=pci,region=eu --label c=pci --address a=h:1,b=h:2")
    for line in (
        "pin m p a",
        "isolate m big own",
        "restrict m card: pci --prefix",
        "salt m hot 3",
        "set m c --weight 3",
    ):
        route(line, "--confirm")
    assert route("lookup m p big") == ["a", "own"]
    assert set(route("lookup m card:1 --replicas 2")[0].split()) == {"b", "c"}
    assert set(route("lookup m hot --fan-out")[0].split()) == {"a", "b", "c"}
    shown = [line.split()[:5] for line in route("show m")]
    assert ["b", "1", "h:2", "pci,region=eu", "16.67%"] in shown
    assert ["card:*", "restricted", "to", "pci"] in shown
    assert len(json.loads(route("show m --json")[0])["current"]["slots"]) == 65536
    for line in ("unpin m p", "unrestrict m card: pci --prefix", "rebalance m", "delete m"):
        route(line, "--confirm")
    assert route("list") == []


def test_ranges():
    route("create m --strategy dates --range old=..2020 --range new=2021..")
    route("add m mid --range 2021-01..2021-06 --confirm")
    assert route("between m 2021-02-01", "") == ["mid", "new"]
    assert route("lookup m 2001-01-01 2999-01-01 --tier") == ["old\tcold", "new\thot"]
    route("create c --strategy list --range eu=DE,FR --range us=US --default-shard rest")
    route("assign c us=CA,MX --confirm")
    assert route("lookup c FR MX BR") == ["eu", "us", "rest"]


@pytest.mark.parametrize("header", ["", "key,shard\n", "tenant,partition\n"])
def test_verify(tmp_path, header):
    route("create m --shards 0,1,2 --strategy modulo --hash identity")
    pairs = tmp_path / "pairs.csv"
    pairs.write_text(header + "".join(f"{number},{number % 3}\n" for number in range(1, 30)))
    route("verify m", pairs)
    route("convert m")
    route("verify m", pairs)
    route("pin m 1 2 --confirm")
    assert route("verify m", pairs, status=1) == ["1\t1\t2"]


def test_hot_keys_from_a_log(tmp_path):
    route("create m --shards a,b,c,d")
    keys = [f"k{number}" for number in range(100)]
    heavy = [key for key, shard in zip(keys, route("lookup m", *keys), strict=True) if shard == "a"][:2]
    (tmp_path / "log.csv").write_text("tenant;ms\n" + "".join(f"{k};{'50,5' if k in heavy else 1}\n" for k in keys))
    assert route("hot m") == []
    route("report m --load ms", tmp_path / "log.csv")
    assert {line.split()[0] for line in route("hot m") if line.endswith(" hot")} == set(heavy)
    assert route("lookup m", *heavy) == ["a", "a"]
    route("hot m --apply --confirm")
    assert len(set(route("lookup m", *heavy))) == 2


def test_analyze_draws_bars_and_keeps_keys_from_steering_the_terminal(tmp_path):
    (tmp_path / "keys.txt").write_text("\n".join(["\x1b[2Jbig"] * 50 + [f"k{number}" for number in range(30)]))
    shown = "\n".join(
        route("analyze --shards 4 --hash murmur3,codepoints --strategy slots,modulo", tmp_path / "keys.txt")
    )
    assert shown.startswith("80 keys, 31 distinct, on 4 shards.")
    assert shown.count("codepoints  ") == 2
    assert "█" in shown
    assert "low cardinality" in shown
    assert "\x1b" not in shown
