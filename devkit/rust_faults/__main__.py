"""Confirms that each witness fails with its bug on, and passes with none on, in both builds."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from whgfuzz import Vector

from . import FAULTS, build


def outcome(program: Path, vector: Vector, bugs: str) -> str:
    decodes = [
        {
            "inputs": [{"data": list(map(str, x.data)), "shape": list(map(str, x.shape))} for x in decode.inputs],
            "scalars": [],
        }
        for decode in vector.decodes
    ]
    request = json.dumps({"decodes": decodes, "graph": vector.graph.hex(), "id": vector.id}) + "\n"
    environment = os.environ | {"WHG_BUGS": bugs}
    done = subprocess.run([program], input=request, env=environment, capture_output=True, text=True, timeout=60)
    if done.returncode != 0:
        return "crash" if "panicked at" in done.stderr else f"exit {done.returncode}"
    reply = json.loads(done.stdout)
    if reply["load"] != vector.load:
        return "wrong-load"
    for found, expected in zip(reply["decodes"], vector.expected, strict=True):
        if found.get("refuse") != (expected if isinstance(expected, str) else None):
            return "wrong-refusal"
        if not isinstance(expected, str):
            for output, tensor in zip(found["outputs"], expected, strict=True):
                if tuple(map(int, output["shape"])) != tensor.shape:
                    return "wrong-shape"
                if tuple(map(int, output["data"])) != tensor.data:
                    return "wrong-value"
    return "pass"


def check(folder: Path) -> int:
    builds = build(folder)
    broken = set()
    for name, fault in FAULTS.items():
        vector = fault.witness()
        for program in (builds.plain, builds.feedback):
            for bugs, expected in (("", "pass"), (name, fault.kind)):
                found = outcome(program, vector, bugs)
                if found != expected:
                    broken.add(name)
                    note = " (it needs AVX2)" if fault.needs_avx2 else ""
                    print(f"{name}{note}: {program.name} with WHG_BUGS={bugs!r} gave {found}, not {expected}")
    print(f"{len(FAULTS) - len(broken)} of {len(FAULTS)} bugs confirmed in both builds")
    return 1 if broken else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m devkit.rust_faults", description=__doc__)
    parser.add_argument("--check", action="store_true", required=True, help="run every witness")
    parser.add_argument("--build", type=Path, metavar="DIR", help="keep the builds here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        try:
            return check(arguments.build or Path(temporary))
        except (ValueError, OSError, subprocess.SubprocessError) as problem:
            print(f"error: {problem}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
