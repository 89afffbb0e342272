"""The router's key directory, as its migrations leave it."""

import sqlalchemy as sa

directory = sa.Table(
    "directory",
    sa.MetaData(),
    sa.Column("map", sa.String(32), primary_key=True),  # the map's uid, so that a map made again starts empty
    sa.Column("key", sa.LargeBinary, primary_key=True),
    sa.Column("shard", sa.String(128), nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),  # of the map that placed the key
    sqlite_with_rowid=False,
)
