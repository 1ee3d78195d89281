"""What does feedback cost a target? And how fast is the Rust example on a real layer?

    python benchmarks/feedback_cost.py

Each figure is a target's processor time, start-up included, with its requests piped from a file: the best of five.
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import whgfuzz

ROOT = Path(__file__).resolve().parent.parent
RUNS = 5
# Under another name the checker counts as a user's code, and is traced. Plain Python is the worst case for that.
PLAIN_PYTHON = """
import numpy as np, plain_checker, whgfuzz

def load(graph):
    try:
        loaded = plain_checker.load(graph)
    except plain_checker.Refused:
        raise whgfuzz.Refuse("model_mismatch")

    def decode(inputs, scalars):
        try:
            outputs = loaded.decode([(x.shape, x.ravel().tolist()) for x in inputs], scalars)
        except plain_checker.Refused as refusal:
            raise whgfuzz.Refuse(refusal.code)
        return [np.array(data, np.int64).reshape(shape) for shape, data in outputs]

    return decode
"""


def write_requests(path: Path, vectors: Iterable[whgfuzz.Vector]) -> Path:
    whgfuzz.write_vectors(path, vectors)
    lines = []
    for vector in map(json.loads, path.read_text().splitlines()):
        decodes = [{"inputs": decode["inputs"], "scalars": decode["scalars"]} for decode in vector["decodes"]]
        lines.append(json.dumps({"id": vector["id"], "graph": vector["graph"], "decodes": decodes}, separators=",:"))
    path.write_text("\n".join(lines) + "\n")
    return path


def seconds(command: list[object], requests: Path) -> float:
    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        with requests.open("rb") as stream:
            subprocess.run(list(map(str, command)), stdin=stream, stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(RUNS))


def layers() -> whgfuzz.Vector:
    """Sixteen 8-bit 3x3 convs of 64 channels on 56 x 56, so that arithmetic outweighs JSON."""
    random, builder = np.random.default_rng(0), whgfuzz.GraphBuilder()
    x = builder.input(64, check=whgfuzz.Require(-128, 127))
    for _ in range(16):
        weights, requant = random.integers(-128, 128, 64 * 64 * 9), whgfuzz.Requant(multiplier=3, shift=12, rounding=1)
        conv = whgfuzz.Conv(weights=weights, out_channels=64, kernel=(3, 3), pad=(1, 1), requant=requant)
        x = builder.node(conv, x, check=whgfuzz.Clamp(-128, 127))
    limits = whgfuzz.Limits(multiply_adds=1 << 31)
    return whgfuzz.make_vector(builder.finish(x), [random.integers(-128, 128, (64, 56, 56))], limits=limits)


def make(example: str, *arguments: str) -> None:
    subprocess.run(["make", "--silent", "-C", ROOT / "examples" / example, *arguments], check=True)


def main(work: Path) -> None:
    corpus = write_requests(work / "corpus.jsonl", whgfuzz.read_vectors(ROOT / "generated"))

    def compare(name: str, plain: list[object], feedback: list[object]) -> None:
        without, with_it = seconds(plain, corpus), seconds(feedback, corpus)
        print(f"| {name} | {without:.2f} s | {with_it:.2f} s | {with_it / without:.1f} |", flush=True)

    for compiler in "gcc", "clang":
        build = work / compiler
        make("c", f"CC={compiler}", f"BUILD={build}", "all", "feedback")
        make("c", f"CC={compiler}", f"BUILD={build}/bare", "SANITIZERS=", "feedback")
        compare(f"C, {compiler}", [build / "whg1"], [build / "whg1-feedback"])
        compare(f"C, {compiler}, without sanitizers", [build / "whg1"], [build / "bare/whg1-feedback"])
    make("rust", f"BUILD={work}", "plain", "feedback")
    compare("Rust", [work / "whg1"], [work / "whg1-feedback"])

    shutil.copytree(ROOT / "oracle/whgfuzz_checker", work / "plain_checker")
    (work / "plain.py").write_text(PLAIN_PYTHON)
    serve = [sys.executable, "-m", "whgfuzz", "serve", f"{work / 'plain.py'}:load"]
    compare("Python", serve, [*serve, "--feedback"])

    model = write_requests(work / "layers.jsonl", [layers()])
    print(f"layers, C example: {seconds([work / 'gcc/whg1'], model):.3f} s")
    print(f"layers, Rust example: {seconds([work / 'whg1'], model):.3f} s")
    print(f"layers, Rust example, portable: {seconds(['env', 'WHG1_PORTABLE=1', work / 'whg1'], model):.3f} s")
    print(f"layers, Rust example, feedback: {seconds([work / 'whg1-feedback'], model):.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="whgfuzz-") as folder:
        main(Path(folder))
