"""The installed shared library, as a program in another language calls it."""

import ctypes
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p

INSERT, UPDATE, DELETE = 1, 2, 4
STARTING, RUNNING, DRAINED, STOPPED, BROKEN = range(5)


class Refusal(Exception):
    pass


class Handle(c_void_p):
    """Unlike its base, it stays a pointer when it is returned."""


class Bytes(ctypes.Structure):
    _fields_ = [("data", c_char_p), ("size", c_size_t)]


class Header(ctypes.Structure):
    _fields_ = [("name", Bytes), ("value", Bytes)]


class Event(ctypes.Structure):
    TEXTS = ("id", "topic", "key", "type", "payload")
    _fields_ = [(name, Bytes) for name in TEXTS]
    _fields_ += [("headers", POINTER(Header)), ("header_count", c_size_t), ("time_us", c_int64)]


class Record(ctypes.Structure):
    _fields_ = [("id", Bytes), ("state", Bytes)]


class Tracking(ctypes.Structure):
    _fields_ = [(name, c_char_p) for name in ("entity_type", "topic", "key", "outbox", "table")]


class Status(ctypes.Structure):
    _fields_ = [("state", c_int), ("delivered", c_int64), ("others", c_int64 * 5)]


def encoded(value):
    return value.encode() if isinstance(value, str) else value


def to_bytes(value):
    return Bytes(encoded(value), len(encoded(value) or b""))


def to_array(kind, items):
    return (kind * len(items))(*items), c_size_t(len(items))


def to_event(fields):
    pairs = fields.get("headers", {}).items()
    headers, count = to_array(Header, [Header(*map(to_bytes, pair)) for pair in pairs])
    return Event(*(to_bytes(fields.get(name)) for name in Event.TEXTS), headers, count)


def to_tracking(**fields):
    return byref(Tracking(**{name: encoded(value) for name, value in fields.items()}))


class Library:
    def __init__(self, path):
        self.symbols = ctypes.CDLL(path)

    def call(self, name, *arguments, result=Handle):
        function = getattr(self.symbols, f"baton_{name}")
        function.restype = result
        return function(*map(encoded, arguments))

    def check(self, name, *arguments, result=c_bool):
        """For a function whose last parameter is the error."""
        error = (c_char * 768)()
        value = self.call(name, *arguments, error, result=result)
        if not value:
            raise Refusal(error.value.decode())
        return value

    def start(self, settings, drain=False):
        builder = self.call("builder_new")
        for name, value in settings.items():
            self.call("set", self.call("pipeline", builder, "default"), name, value)
        return self.check("start", builder, int(drain), result=Handle)

    def status(self, baton):
        return self.call("get_status", baton, result=Status)


class Writer:
    """An application's own connection."""

    def __init__(self, library, session):
        self.library = library
        self.sql = session.sql
        self.value = session.value
        self.connection = Handle(session.connection.pgconn_ptr)

    def emit(self, *events, outbox=None):
        array = to_array(Event, [to_event(fields) for fields in events])
        self.library.check("emit", self.connection, outbox, *array)

    def track(self, change, states, **tracking):
        array = to_array(Record, [Record(*map(to_bytes, pair)) for pair in states.items()])
        self.library.check("track", self.connection, to_tracking(**tracking), change, *array)

    def save(self, change, row, **tracking):
        stored = c_char_p()
        arguments = (self.connection, to_tracking(**tracking), change, row, byref(stored))
        self.library.check("save", *arguments)
        return stored.value.decode()
