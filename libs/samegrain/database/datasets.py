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
    sa.Column("version", sa.BigInteger, nullable=False),  # that last wrote it
    sa.Column("data", sa.LargeBinary, nullable=False),
)
