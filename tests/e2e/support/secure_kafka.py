"""A Kafka broker with TLS, SASL and an authorizer.

Its `url` and `port` are a superuser's, for support.kafka.Topic. baton gets url_for().
"""

import socket
import struct
from contextlib import contextmanager
from urllib.parse import urlencode

from support.services import running
from support.waiting import TIMEOUT_S, wait_until

# Debian's Python client cannot manage ACLs, so these requests are spelled out, in version 1.
DESCRIBE_ACLS, CREATE_ACLS, DELETE_ACLS = 29, 30, 31
TOPIC, LITERAL = 2, 3
ALL, WRITE = 2, 4
DENY, ALLOW = 2, 3


def string(text):
    return struct.pack(">h", len(text.encode())) + text.encode()


def acl(topic, operation, permission):
    resource = bytes([TOPIC]) + string(topic) + bytes([LITERAL])
    return resource + string("User:baton") + string("*") + bytes([operation, permission])


class SecureKafka:
    def __init__(self, service):
        self.url, self.port, self.directory = service.url, service.port, service.directory
        self.password = (self.directory / "password").read_text().strip()

    def url_for(self, mechanism="PLAIN", host="localhost", changes=None):
        """Logs in as `baton`: by SASL, or by a client certificate if the mechanism is None.

        `changes` overrides librdkafka's properties, and removes those that are None.
        """
        properties = {"ssl.ca.location": self.directory / "ca.pem"}
        if mechanism:
            port = "sasl_port"
            properties |= {"security.protocol": "sasl_ssl", "sasl.mechanism": mechanism}
            properties |= {"sasl.username": "baton", "sasl.password": self.password}
        else:
            port = "tls_port"
            properties |= {"security.protocol": "ssl"} | self.certificate("client")
        properties = {k: v for k, v in (properties | (changes or {})).items() if v is not None}
        return f"kafka://{host}:{int((self.directory / port).read_text())}?{urlencode(properties)}"

    def certificate(self, name):
        return {
            "ssl.certificate.location": self.directory / f"{name}.pem",
            "ssl.key.location": self.directory / f"{name}.key",
        }

    def deny_write(self, topic):
        """The user can still see and describe the topic. Takes effect before it returns."""
        denial = acl(topic, WRITE, DENY)
        self.request(CREATE_ACLS, struct.pack(">i", 2) + acl(topic, ALL, ALLOW) + denial)
        wait_until(lambda: self.has(denial), "the denial to take effect")

    def allow_write(self, topic):
        denial = acl(topic, WRITE, DENY)
        self.request(DELETE_ACLS, struct.pack(">i", 1) + denial)
        wait_until(lambda: not self.has(denial), "the denial to be lifted")

    def has(self, acl):
        reply = self.request(DESCRIBE_ACLS, acl)
        _throttle_ms, error, message_size = struct.unpack_from(">ihh", reply)
        assert error == 0, reply
        return struct.unpack_from(">i", reply, 8 + max(message_size, 0)) != (0,)

    def request(self, kind, body):
        message = struct.pack(">hhi", kind, 1, 0) + string("test") + body
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT_S) as connection:
            connection.sendall(struct.pack(">i", len(message)) + message)
            with connection.makefile("rb") as replies:
                size, _correlation_id = struct.unpack(">ii", replies.read(8))
                return replies.read(size - 4)


@contextmanager
def running_secure_kafka(secrets):
    with running("kafka-secure") as service:
        server = SecureKafka(service)
        secrets.add(server.password)
        yield server
