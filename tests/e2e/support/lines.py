"""Writes JSON lines, for the file source."""

import json
import os

from support.names import unique


def encode(lines):
    """Each is bytes, or a dict of members."""
    return b"".join(
        (line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n" for line in lines
    )


def numbered(numbers):
    return [{"id": str(number), "key": "k", "payload": f"p{number}"} for number in numbers]


def write_lines(directory, lines):
    """Takes lines, or the file's bytes. Returns the URL."""
    path = directory / unique("input")
    path.write_bytes(lines if isinstance(lines, bytes) else encode(lines))
    return f"file:{path}"


class Pipe:
    """A named pipe, which stays open until close()."""

    def __init__(self, directory):
        path = directory / unique("pipe")
        os.mkfifo(path)
        self.url = f"file:{path}"
        # Opening it for both does not wait for the other end.
        self.end = open(path, "r+b", buffering=0)

    def write(self, lines):
        self.end.write(encode(lines))

    def close(self):
        self.end.close()
