"""A TCP proxy on the loopback interface that breaks connections on demand."""

import math
import socket
import threading
from contextlib import suppress

from support.waiting import wait_until


class Proxy:
    def __init__(self, server_port):
        self.server_port = server_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.edit_reply = bytes
        self.changed = threading.Condition()
        self.sockets = set()
        self.silenced = set()
        self.allowance = math.inf  # bytes that may still pass
        self.refusing = False
        self.refused = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def freeze(self, after_bytes=0):
        """Stalls all connections, new ones too, once that much more has passed."""
        with self.changed:
            self.allowance = after_bytes
            self.changed.notify_all()

    def wait_until_frozen(self):
        wait_until(lambda: self.allowance <= 0, "traffic through the proxy")

    def thaw(self):
        self.freeze(after_bytes=math.inf)

    def silence(self):
        """Today's connections stay open, and never pass another byte. New ones work."""
        with self.changed:
            self.silenced |= self.sockets
            self.thaw()

    def cut(self):
        """Closes today's connections, and drops what they hold. New ones work."""
        with self.changed:
            self.hang_up(*self.sockets)
            self.thaw()

    def close(self):
        self.refusing = True
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()

    def hang_up(self, *ends):
        with self.changed:
            for end in ends:
                self.sockets.discard(end)
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self.changed.notify_all()

    def accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client):
        with client, socket.socket() as server:
            if self.refusing or server.connect_ex(("127.0.0.1", self.server_port)):
                self.refused += 1
                return
            with self.changed:
                self.sockets |= {client, server}
            replies = threading.Thread(
                target=self.pump, args=[server, client, self.edit_reply], daemon=True
            )
            replies.start()
            self.pump(client, server, bytes)
            replies.join()

    def may_pass(self, source, size):
        def is_stalled():
            return source in self.sockets and (self.allowance <= 0 or source in self.silenced)

        with self.changed:
            self.changed.wait_for(lambda: not is_stalled())
            self.allowance -= size
            return source in self.sockets

    def pump(self, source, target, edit):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                data = source.recv(16384)
                if not self.may_pass(source, len(data)) or not data:
                    break
                target.sendall(edit(data))
        self.hang_up(source, target)
