"""Runs a command in which a system call fails: CALL FIRST_ARGUMENT CODE COMMAND...

With -1 as that argument, it always fails. This is a program, and no preexec_fn, because gRPC's
threads start anew in a forked child of the tests, and abort it when its descriptors are closed.
"""

import ctypes
import os
import struct
import sys

call, first_argument, code = map(int, sys.argv[1:4])
load, jump_if_equal, answer = 0x20, 0x15, 0x06
steps = [(load, 0, 0, 0), (jump_if_equal, 0, 3, call), (load, 0, 0, 16)]
steps.append((jump_if_equal, 0, int(first_argument >= 0), max(first_argument, 0)))
steps += [(answer, 0, 0, 0x50000 | code), (answer, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in steps))
prctl, number = ctypes.CDLL(None).prctl, ctypes.c_ulong
no_new_privileges, set_seccomp = 38, 22
assert prctl(no_new_privileges, *map(number, (1, 0, 0, 0))) == 0
assert prctl(set_seccomp, number(2), struct.pack("HP", len(steps), ctypes.addressof(program))) == 0
os.execv(sys.argv[4], sys.argv[4:])
