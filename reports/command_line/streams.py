"""Standard output and error that survive a closed pipe, so that a command ends with its own exit status."""

import errno
import io
import os
from typing import Any, TextIO

READER_GONE = {errno.EPIPE, errno.EINVAL} if os.name == "nt" else {errno.EPIPE}


class _Output(io.FileIO):
    """Drops what is written once its reader, such as `head`, has gone. Any other failure is raised once."""

    has_failed = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.has_failed else super().write(data)
        except OSError as error:
            self.has_failed = True  # or Python's last flush would fail too, and replace the exit status
            if error.errno not in READER_GONE:
                raise
            return len(data)


def tolerant(stream: TextIO) -> TextIO:
    """Wrap a stream so that a closed pipe is no error, and a character that it cannot encode is escaped."""
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="backslashreplace")
    if stream.isatty():
        return stream
    buffer = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
