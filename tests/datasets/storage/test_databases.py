"""What the databases hold: the same for every reader, and nothing of a deleted record."""

import random
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa

from samegrain.client import connect
from samegrain.database import Database
from samegrain.database.datasets import datasets, parts
from samegrain.datasets import pages
from samegrain.errors import NotFound
from samegrain.local import start
from tests.datasets.rig import NEWCOMER, Dataset, companies, records
from tests.support.services import up


def test_a_follower_and_a_newcomer_agree_with_the_writer_after_any_writes(database_url, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROWS", 16)
    monkeypatch.setattr("samegrain.datasets.storage.parts.FEED_PAGE", 4)
    monkeypatch.setattr("samegrain.datasets.history.log.PAGE_BYTES", 1024)
    rng, pool = random.Random(1), companies()[:400].drop_columns("id").to_pylist()
    stored, given = {}, set()
    with start(database=database_url) as one, start(database=database_url) as other:
        both = [Dataset.create(one), Dataset(other)]
        for step in range(28):
            writer, follower = rng.sample(both, 2)
            source, roll = rng.choice(["crm", "erp"]), rng.random()
            own = [id for name, id in stored if name == source]
            if roll < 0.55 or len(own) < 2:
                rows = {
                    str(rng.randrange(400)): rng.choice(pool) for _ in range(rng.choice([1, 5, 40] if step else [250]))
                }
                writer.load(records(**rows), source)
                stored |= {(source, id): values for id, values in rows.items()}
            elif roll < 0.8:
                gone = own if step % 9 == 0 else rng.sample(own, 2)
                writer.delete_records(source, gone)
                stored = {key: values for key, values in stored.items() if key[0] != source or key[1] not in gone}
            else:
                writer.decide([(*rng.sample(sorted(stored), 2), rng.random() < 0.7)])

            table, entities, manifest = follower.export(), writer.entities(), follower.get()
            assert table.equals(writer.export()) and follower.events() == writer.events()
            assert {
                (r["source"], r["id"]): {name: r[name] or "" for name in NEWCOMER} for r in table.to_pylist()
            } == stored
            assert (manifest.records, manifest.entities) == (len(stored), len(set(entities.values())))
            assert all((entities[first] == entities[second]) == same for first, second, same in follower.decisions())
            assert follower.match_many(pool[:20], limit=1) == writer.match_many(pool[:20], limit=1)

            ended = [entity for kind, entity, _ in writer.events() if kind != "split"]
            given |= set(entities.values())
            assert sorted([*ended, *set(entities.values())]) == sorted(given)

        with start(database=database_url) as third:
            assert Dataset(third).export().equals(table) and Dataset(third).events() == writer.events()
            assert Dataset(third).decisions() == writer.decisions()
            assert Dataset(third).match_many(pool, limit=1) == writer.match_many(pool, limit=1)


def test_a_dataset_that_is_made_again_or_emptied_starts_afresh(database_url):
    with start(database=database_url) as one, start(database=database_url) as other:
        dataset, follower = Dataset.create(one), Dataset(other)
        dataset.load(records(a=NEWCOMER))
        first = follower.match(NEWCOMER)[0].entity_id
        dataset.delete()
        Dataset.create(one).load(companies()[:5])
        dataset.load(companies()[5:9])
        assert not any(each.is_match for each in follower.match(NEWCOMER)) and not follower.follow([first])[0].entity_id

        dataset.delete_records("crm", all=True)
        assert follower.match(NEWCOMER) == [] and follower.get().entities == 0
        dataset.load({"key": ["1"], "title": ["Other headers"]}, id="key")
        assert follower.match({"title": "other headers"})[0].id == "1"
        dataset.delete()
        with pytest.raises(NotFound):
            follower.match(NEWCOMER)


def test_no_stored_value_grows_with_the_dataset(database_url, home, monkeypatch):
    monkeypatch.setattr("samegrain.datasets.storage.sql.PIECE_BYTES", 2000)
    with start(database=database_url) as one, start(database=database_url) as other:
        Dataset.create(one).load(companies())
        Dataset(one).delete_records("crm", companies()["id"][:500].to_pylist())
        assert Dataset(other).export().equals(Dataset(one).export())
        assert Dataset(other).match_many(companies()) == Dataset(one).match_many(companies())
    with closing(Database("datasets", database_url, home)) as database, database.read() as connection:
        assert connection.scalar(sa.select(sa.func.max(sa.func.length(parts.c.data)))) == 2000


def secret_at_the_start_of_a_page():
    """Letters that no compression shortens, so that they can be looked for."""
    secret = {name: "".join(map(chr, random.Random(name).sample(range(97, 123), 20))) for name in ["id", *NEWCOMER]}
    filler = companies()[:24].set_column(0, "id", [[f"f{at}" for at in range(24)]])
    return secret, pa.concat_tables([companies(), filler, pa.Table.from_pylist([secret])])


def traces(secret, contents):
    return {name for name, value in secret.items() for content in contents if value[:12].encode() in content}


def files(folder):
    return [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]


ERASURES = {
    "by id": lambda dataset, secret, table: dataset.delete_records("crm", [secret["id"]]),
    "by id after a snapshot": lambda dataset, secret, table: (
        dataset.load(table[:-1], snapshot=True),
        dataset.delete_records("crm", [secret["id"]]),
    ),
    "by erasure": lambda dataset, secret, table: dataset.erase(("crm", secret["id"])),
    "by erasure after a snapshot": lambda dataset, secret, table: (
        dataset.load(table[:-1], snapshot=True),
        dataset.erase(("crm", secret["id"])),
    ),
    "with its dataset": lambda dataset, secret, table: dataset.delete(),
}


@pytest.mark.parametrize("how", ERASURES)
def test_a_deleted_record_is_in_no_file(local, home, how):
    secret, table = secret_at_the_start_of_a_page()
    local.sg.jobs.result(local.sg.jobs.submit(table, dataset="d", source="crm", id="id").id)
    local.resolve(NEWCOMER, source="web")  # writes the last page again
    local.resolve({"city": "Reno"}, source="crm", id=secret["id"], patch=True, request_id="r")
    local.decide([(("crm", secret["id"]), ("crm", "c0001"), True)])
    assert traces(secret, files(home)) == traces(secret, files(home / "jobs")) == secret.keys()
    ERASURES[how](local, secret, table)
    assert not traces(secret, files(home))


def test_a_deleted_record_is_in_no_row_job_log_or_answer_of_a_cluster(postgres_url, home, monkeypatch):
    def rows():
        database = Database("datasets", postgres_url, home)
        with database.read() as connection:
            found = [
                *connection.scalars(sa.select(parts.c.data)),
                connection.scalar(sa.select(datasets.c.manifest)).encode(),
            ]
        database.close()
        return found

    monkeypatch.setenv("SAMEGRAIN_DATABASE", postgres_url)
    secret, table = secret_at_the_start_of_a_page()
    with up(home, workers=1) as running, connect(running.address) as sg:
        dataset, unrelated = Dataset.create(sg), sg.jobs.submit(companies()[:10]).id
        sg.jobs.result(sg.jobs.submit(table, dataset="d", source="crm", id="id").id)
        assert dataset.match(secret)[0].id == secret["id"]
        assert traces(secret, rows()) == traces(secret, files(home)) == secret.keys()

        with pytest.raises(NotFound, match="no record 'typo'"):
            dataset.delete_records("crm", [secret["id"], "typo"])
        assert dataset.delete_records("crm", [secret["id"], "typo"], missing_ok=True).deleted == 1
        dataset.dump(home / "d.dump")
        assert not traces(secret, [*rows(), *files(home), running.log().encode()])
        assert not dataset.match(secret) and [job.id for job in sg.jobs.list()] == [unrelated]
