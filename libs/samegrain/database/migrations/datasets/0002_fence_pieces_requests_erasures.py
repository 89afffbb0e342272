"""The leader's fence, parts in pieces, request ids and erasures."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

PIECE_BYTES = 4 << 20


def upgrade() -> None:
    op.bulk_insert(op.create_table("dataset_fence", sa.Column("token", sa.String(32), nullable=False)), [{"token": ""}])
    op.create_table(
        "dataset_requests",
        sa.Column("dataset", sa.String(128), primary_key=True),
        sa.Column("key", sa.String(64), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("answer", sa.LargeBinary, nullable=False),
    )
    op.create_index("dataset_requests_by_time", "dataset_requests", ["dataset", "time_ms"])
    op.create_table(
        "dataset_erasures",
        sa.Column("lineage", sa.String(32), primary_key=True),
        sa.Column("uid", sa.String(32), primary_key=True),
        sa.Column("digest", sa.BigInteger, primary_key=True),
    )
    op.add_column("dataset_parts", sa.Column("piece", sa.Integer, nullable=False, server_default="0"))
    with op.batch_alter_table("dataset_parts", naming_convention={"pk": "dataset_parts_pkey"}) as table:
        table.drop_constraint("dataset_parts_pkey", type_="primary")
        table.create_primary_key("dataset_parts_pkey", ["dataset", "kind", "number", "piece"])
    _cut_large_parts()


def _cut_large_parts() -> None:
    """Inside the database, which cannot send a value of over half a gigabyte."""
    connection, place = op.get_bind(), "dataset = :dataset AND kind = :kind AND number = :number AND piece = 0"
    large = f"SELECT dataset, kind, number, length(data) AS size FROM dataset_parts WHERE length(data) > {PIECE_BYTES}"
    copy = (
        "INSERT INTO dataset_parts (dataset, kind, number, piece, version, data) "
        f"SELECT dataset, kind, number, :piece, version, substr(data, CAST(:start AS INTEGER), {PIECE_BYTES}) "
        f"FROM dataset_parts WHERE {place}"
    )
    for part in connection.execute(sa.text(large)).mappings().all():
        for start in range(PIECE_BYTES, part["size"], PIECE_BYTES):
            connection.execute(sa.text(copy), {**part, "piece": start // PIECE_BYTES, "start": start + 1})
        shorten = f"UPDATE dataset_parts SET data = substr(data, 1, {PIECE_BYTES}) WHERE {place}"
        connection.execute(sa.text(shorten), dict(part))
