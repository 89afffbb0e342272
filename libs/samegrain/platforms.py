"""Imported first by the command and the client, so that an unsupported system gets a plain message."""

import sys

if sys.platform == "win32":
    raise ImportError(
        "Samegrain does not run on Windows: it needs fork handlers, file locks and POSIX signals. "
        "Use WSL or a container, or call a cluster through stubs generated from its protos."
    )
