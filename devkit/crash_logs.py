"""Rewrites tests/crash_logs from real crashes of the programs in devkit/crashing: `python -m devkit.crash_logs`.

It needs gcc, g++, rustc, python3, node and java. Each bug strikes twice, with different values.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

PROGRAMS, LOGS = Path(__file__).with_name("crashing"), Path(__file__).parents[1] / "tests" / "crash_logs"
VALUES = 3, 17
_HEADING = re.compile(rb"^#### (\w+) \d+, status (-?\d+)\n", re.MULTILINE)


class Tool(NamedTuple):
    build: str
    run: str
    bugs: str


_C, _RUST = "gcc -w -g -fno-builtin kernels.c -o kernels", "rustc --edition 2021 -g kernels.rs"
_UBSAN = f"{_C} -fsanitize=undefined -fno-sanitize-recover=all"
_PANICS = "row bias add multiply power unwrap stride groups"
TOOLS = {
    "c": Tool(_C, "./kernels", "null divide stride groups twice width height"),
    "asan": Tool(f"{_C} -fsanitize=address", "./kernels", "row bias pack unpack freed null divide recursion"),
    "asan-stripped": Tool(f"{_C} -fsanitize=address -s", "./kernels", "row bias pack unpack"),
    "asan-c++": Tool("g++ -g -fsanitize=address kernels.cpp -o kernels", "./kernels", "append prepend"),
    "ubsan": Tool(_UBSAN, "./kernels", "add multiply shift divide"),
    "ubsan-stack": Tool(_UBSAN, "UBSAN_OPTIONS=print_stacktrace=1 ./kernels", "add multiply shift divide"),
    "c++": Tool("g++ kernels.cpp -o kernels", "./kernels", "range stride groups"),
    "rust": Tool(_RUST, "RUST_BACKTRACE=0 ./kernels", _PANICS),
    "rust-backtrace": Tool(_RUST, "RUST_BACKTRACE=1 ./kernels", _PANICS),
    "rust-full": Tool(_RUST, "RUST_BACKTRACE=full ./kernels", "row bias power"),
    "python": Tool("", "/usr/bin/python3 -X faulthandler kernels.py", "row bias mean norm key chained recursion null"),
    "node": Tool("", "node kernels.js", "row bias header payload equal recursion"),
    "java": Tool("javac Kernels.java", "java Kernels", "row bias scale divide recursion"),
}


class Death(NamedTuple):
    bug: str
    status: int
    log: bytes


def deaths_under(tool: str) -> list[Death]:
    _, *parts = _HEADING.split((LOGS / f"{tool}.txt").read_bytes())
    return [Death(bug.decode(), int(status), log) for bug, status, log in zip(parts[::3], parts[1::3], parts[2::3])]


def record(tool: Tool, folder: Path) -> bytes:
    subprocess.run(tool.build, shell=True, cwd=folder, check=True)
    text = b""
    for bug in tool.bugs.split():
        for value in VALUES:
            done = subprocess.run(f"exec env {tool.run} {bug} {value}", shell=True, cwd=folder, capture_output=True)
            text += f"#### {bug} {value}, status {done.returncode}\n".encode() + done.stderr
    return text.replace(bytes(folder), b"/project").replace(bytes(Path.home()) + b"/", b"/home/user/")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        shutil.copytree(PROGRAMS, temporary, dirs_exist_ok=True)
        for name, tool in TOOLS.items():
            (LOGS / f"{name}.txt").write_bytes(record(tool, Path(temporary)))
