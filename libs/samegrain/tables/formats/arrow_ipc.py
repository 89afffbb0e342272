"""Arrow IPC streams, the form in which tables are uploaded and stored."""

import pyarrow as pa

from samegrain.errors import InvalidInput

_ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)  # the input is Python's memory: see `buffers.arrow_owned`


def encode_table(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def decode_table(data: bytes | bytearray | memoryview) -> pa.Table:
    """Checked in full, since a wrong offset in an upload could otherwise crash the process."""
    try:
        table = pa.ipc.open_stream(pa.py_buffer(data), options=_ON_THIS_THREAD).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError):
        raise InvalidInput("The input is not an Arrow IPC stream, or is damaged.", "UNREADABLE_TABLE") from None
    return table
