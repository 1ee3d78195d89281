"""The ways a runtime dies, with the text that it would leave on standard error.

A `place` is "file:line". Addresses and process ids change from call to call, as they do between real runs.
"""

from __future__ import annotations

import os


class Crash(Exception):
    """The process would have died, with `log` on its standard error."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log


class Hang(Exception):
    """The process would never have replied."""


def _noise(size: int) -> int:
    return int.from_bytes(os.urandom(size), "little")


def _code_address() -> str:
    return f"0x55{_noise(5):010x}"


def _pid() -> int:
    return 1000 + _noise(2)


def _sanitizer_report(error: str, detail: str, function: str, place: str) -> Crash:
    pid, pc = _pid(), _code_address()
    return Crash(
        f"{'=' * 65}\n"
        f"=={pid}==ERROR: AddressSanitizer: {error} on address 0x602{_noise(4):09x} at pc {pc}\n"
        f"{detail}\n"
        f"    #0 {pc} in {function} src/{place}\n"
        f"    #1 {_code_address()} in serve_request src/main.c:141\n"
        f"    #2 {_code_address()} in main src/main.c:188\n"
        f"\nSUMMARY: AddressSanitizer: {error} src/{place} in {function}\n"
        f"=={pid}==ABORTING\n"
    )


def overread(function: str, place: str) -> Crash:
    return _sanitizer_report("heap-buffer-overflow", "READ of size 8 thread T0", function, place)


def stack_overwrite(function: str, place: str) -> Crash:
    return _sanitizer_report("stack-buffer-overflow", "WRITE of size 8 thread T0", function, place)


def use_after_free(function: str, place: str) -> Crash:
    return _sanitizer_report("heap-use-after-free", "WRITE of size 8 thread T0", function, place)


def division_by_zero(function: str, place: str) -> Crash:
    return _sanitizer_report("FPE", "The signal is caused by an integer division.", function, place)


def out_of_memory(function: str, place: str) -> Crash:
    return _sanitizer_report("out-of-memory", "The allocator cannot satisfy the request.", function, place)


def panic(message: str, function: str, place: str) -> Crash:
    return Crash(
        f"thread 'main' ({_pid()}) panicked at src/{place}:17:\n"
        f"{message}\n"
        "stack backtrace:\n"
        f"   0: {_code_address()} - core::panicking::panic_fmt\n"
        f"   1: {_code_address()} - whg::{function}\n"
        f"             at ./src/{place}:17\n"
        f"   2: {_code_address()} - whg::main\n"
    )
