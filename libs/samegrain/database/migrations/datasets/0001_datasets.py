"""Datasets and their parts."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("name", sa.String(128), primary_key=True),
        sa.Column("stamp", sa.String(32), nullable=False),
        sa.Column("head", sa.Text, nullable=False),
    )
    op.create_table(
        "dataset_parts",
        sa.Column("dataset", sa.String(128), primary_key=True),
        sa.Column("kind", sa.String(16), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    if op.get_context().dialect.name == "postgresql":  # pages arrive compressed
        op.execute("ALTER TABLE dataset_parts ALTER COLUMN data SET STORAGE EXTERNAL")
