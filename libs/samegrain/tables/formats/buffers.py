"""Input for Arrow's multithreaded readers."""

import pyarrow as pa


def arrow_owned(data: bytes | memoryview) -> pa.Buffer:
    """A copy of `data` in Arrow's own memory.

    A reader's threads may drop their last reference to the input after the read has returned. Releasing Python's
    memory takes the GIL, and a thread that asks for the GIL while the interpreter exits is ended inside a C++
    destructor, which aborts the process with "terminate called without an active exception".
    """
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer
