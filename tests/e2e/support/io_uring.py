"""Tells whether io_uring is allowed, and forbids it as container runtimes do."""

import ctypes
import errno
import os
import struct

IO_URING_SETUP = 425  # on every architecture
PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PR_SET_NO_NEW_PRIVS = 22, 2, 38
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL_WITH, ALLOW = 0x00050000, 0x7FFF0000

INSTRUCTIONS = [
    (LOAD_WORD, 0, 0, 0),  # the system call's number
    (JUMP_IF_EQUAL, 0, 1, IO_URING_SETUP),
    (RETURN, 0, 0, FAIL_WITH | errno.EPERM),
    (RETURN, 0, 0, ALLOW),
]
CODE = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in INSTRUCTIONS))
PROGRAM = ctypes.create_string_buffer(struct.pack("HP", len(INSTRUCTIONS), ctypes.addressof(CODE)))

libc = ctypes.CDLL(None, use_errno=True)
prctl = libc.prctl
prctl.argtypes = [ctypes.c_int] + 4 * [ctypes.c_ulong]


def io_uring_is_allowed():
    parameters = ctypes.create_string_buffer(120)
    descriptor = libc.syscall(ctypes.c_long(IO_URING_SETUP), ctypes.c_long(1), parameters)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


def forbid_io_uring():
    """For good, so call it only in a child."""
    if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(
        PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(PROGRAM), 0, 0
    ):
        raise OSError(ctypes.get_errno(), "cannot install a seccomp filter")
