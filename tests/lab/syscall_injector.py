"""Uses ptrace to make system calls from inside a confined gateway process. x86-64 only."""

import ctypes
import errno
import os
import signal

SINGLE_STEP, GET_REGISTERS, SET_REGISTERS, DETACH = 9, 12, 13, 17
SEIZE, INTERRUPT = 0x4206, 0x4207
# Indexes into struct user_regs_struct.
R10, RAX, RDX, RSI, RDI, ORIGINAL_RAX, RIP, RSP = 7, 10, 12, 13, 14, 15, 16, 19
SYSCALL = b"\x0f\x05"
Registers = ctypes.c_long * 27

_libc = ctypes.CDLL(None, use_errno=True)


class SyscallInjector:
    """Stops the process while entered. Exit before the supervisor takes the process for hung."""

    def __init__(self, pid: int) -> None:
        self.pid, self.saved = pid, Registers()

    def _trace(self, request: int, data: object = None) -> None:
        if _libc.ptrace(request, self.pid, None, data) != 0:
            raise OSError(ctypes.get_errno(), "ptrace")

    def __enter__(self) -> "SyscallInjector":
        self.memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        for _ in range(100):  # retry until the process stops at a system call
            self._trace(SEIZE)
            self._trace(INTERRUPT)
            os.waitpid(self.pid, 0)
            self._trace(GET_REGISTERS, self.saved)
            if os.pread(self.memory, 2, self.saved[RIP] - 2) == SYSCALL:
                return self
            self._trace(DETACH)
        raise RuntimeError("the process makes no system call")

    def __exit__(self, *_: object) -> None:
        self._trace(SET_REGISTERS, self.saved)
        self._trace(DETACH)
        os.close(self.memory)

    def call(self, number: int, *arguments: int | str) -> str:
        """Makes a system call. Returns "done" or the errno name. One argument may be a string."""
        registers, scratch = Registers(*self.saved), self.saved[RSP] - 8192
        for register, argument in zip((RDI, RSI, RDX, R10), arguments, strict=False):
            if isinstance(argument, str):
                os.pwrite(self.memory, argument.encode() + b"\0", scratch)
            registers[register] = scratch if isinstance(argument, str) else argument
        registers[RAX], registers[ORIGINAL_RAX] = number, -1
        registers[RIP] -= len(SYSCALL)
        self._trace(SET_REGISTERS, registers)
        self._trace(SINGLE_STEP)
        if os.WSTOPSIG(os.waitpid(self.pid, 0)[1]) != signal.SIGTRAP:
            raise RuntimeError("the process was stopped by another signal")
        self._trace(GET_REGISTERS, registers)
        return "done" if registers[RAX] >= 0 else errno.errorcode[-registers[RAX]]
