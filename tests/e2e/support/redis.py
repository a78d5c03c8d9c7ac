"""Talks to Redis through redis-cli."""

import json
import socket
import subprocess

from support.names import unique


class Redis:
    """One test's keys on a server. `url` is for --dedup."""

    def __init__(self, server):
        self.server = server
        self.prefix = unique("prefix")
        self.url = self.url_with()

    def url_with(self, parameters="", login="", port=None, database=0):
        address = f"127.0.0.1:{port or self.server.port}"
        return f"redis://{login}{address}/{database}?prefix={self.prefix}{parameters}"

    def __call__(self, *words, database=0):
        command = ["redis-cli", "-p", self.server.port, "-n", database, "--json", "-e", *words]
        return json.loads(subprocess.check_output([str(word) for word in command]))

    def keys(self, database=0):
        """Without the prefix."""
        found = self("KEYS", f"{self.prefix}:*", database=database)
        return sorted(key.removeprefix(f"{self.prefix}:") for key in found)

    def listen_by_tls(self, certificates):
        """Returns the port, which asks for a client certificate."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        files = {"cert": "server.pem", "key": "server.key", "ca-cert": "ca.pem"}
        settings = (w for kind, n in files.items() for w in (f"tls-{kind}-file", certificates / n))
        self("CONFIG", "SET", *settings, "tls-port", port)
        return port
