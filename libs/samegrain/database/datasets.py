"""The coordinator's datasets, as their migrations leave them."""

import sqlalchemy as sa

metadata = sa.MetaData()

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("name", sa.String(128), primary_key=True),
    sa.Column("stamp", sa.String(32), key="etag", nullable=False),  # new with each version
    sa.Column("head", sa.Text, key="manifest", nullable=False),  # JSON; its format number covers the parts too
)

parts = sa.Table(
    "dataset_parts",
    metadata,
    sa.Column("dataset", sa.String(128), primary_key=True),
    sa.Column("kind", sa.String(16), primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("piece", sa.Integer, primary_key=True),  # a part is cut up, so that no value is large
    sa.Column("version", sa.BigInteger, nullable=False),  # that last wrote it
    sa.Column("data", sa.LargeBinary, nullable=False),
)

fence = sa.Table(
    "dataset_fence",
    metadata,
    sa.Column("token", sa.String(32), nullable=False),  # of the leader that may write; there is one row
)

requests = sa.Table(
    "dataset_requests",
    metadata,
    sa.Column("dataset", sa.String(128), primary_key=True),
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("time_ms", sa.BigInteger, nullable=False),
    sa.Column("answer", sa.LargeBinary, nullable=False),
    sa.Index("dataset_requests_by_time", "dataset", "time_ms"),
)

erasures = sa.Table(  # they outlive their dataset, as its dumps do
    "dataset_erasures",
    metadata,
    sa.Column("lineage", sa.String(32), primary_key=True),
    sa.Column("uid", sa.String(32), primary_key=True),  # of the dataset that holds it, which alone may lift it
    sa.Column("digest", sa.BigInteger, primary_key=True),
)
