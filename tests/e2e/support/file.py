"""Reads JSON lines."""

import base64
import json

from support.events import Message
from support.sink import Sink


def parse_line(line):
    fields = json.loads(line.decode())
    if "payload_base64" in fields:
        payload = base64.b64decode(fields["payload_base64"], validate=True)
    else:
        payload = None if fields["payload"] is None else fields["payload"].encode()
    names = ("id", "topic", "key", "type", "headers")
    return Message(*(fields[name] for name in names), payload, native=fields)


class File(Sink):
    topic = "orders"

    def __init__(self, path):
        self.path = path
        self.url = f"file:{path}"

    def read(self):
        """Leaves out a last line that is still being written."""
        data = self.path.read_bytes() if self.path.exists() else b""
        return [parse_line(line) for line in data.split(b"\n")[:-1]]


class Stdout(File):
    """Whoever starts the relay sends its standard output to `path`."""

    def __init__(self, path):
        super().__init__(path)
        self.url = "stdout"
