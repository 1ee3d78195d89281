"""Each speed and memory figure beside its peer, measured in one run. Name rows to measure only those."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# Every peer here runs on one thread.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import re

import click
import numpy as np

import whgfuzz
from whgfuzz._files.entries import read_entries
from whgfuzz_oracle.model import load
from whgfuzz_strategies.families.parts import one_node

ROOT = Path(__file__).resolve().parent.parent
WHGFUZZ = Path(sys.executable).with_name("whgfuzz")
Row = tuple[str, str, str, float, str]


def best_of(count: int, *actions: Callable[[], object]) -> list[float]:
    """The least time of each action. They take turns, so that a busy spell slows them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(count):
        for action, own in zip(actions, times):
            began = time.perf_counter()
            action()
            own.append(time.perf_counter() - began)
    return [min(own) for own in times]


def command(*words: object, stdin: Path | None = None) -> Callable[[], object]:
    def run() -> None:
        with open(stdin or os.devnull, "rb") as source:
            subprocess.run(list(map(str, words)), stdin=source, stdout=subprocess.DEVNULL, check=True)

    return run


def vectors_in(folder: Path) -> int:
    return json.loads((folder / "manifest.json").read_text())["files"]["index.jsonl"]["vectors"]


def c_example(work: Path) -> Path:
    command("gcc", "-O2", ROOT / "examples/c/whg1.c", "-o", work / "whg1")()
    return work / "whg1"


def plain_given(count: int) -> None:
    """Conv cases drawn element by element, about 110 weights and 65 inputs each, with nothing computed."""
    from hypothesis import HealthCheck, given, seed, settings
    from hypothesis import strategies as st

    def values(size: int) -> st.SearchStrategy[list[int]]:
        return st.lists(st.integers(-128, 127), min_size=size, max_size=size)

    @seed(0)
    @settings(max_examples=count, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.data())
    def draw(data: st.DataObject) -> None:
        channels, out_channels = data.draw(st.integers(2, 4)), data.draw(st.integers(3, 6))
        kernel_h, kernel_w = data.draw(st.integers(2, 4)), data.draw(st.integers(2, 4))
        height, width = data.draw(st.integers(3, 7)), data.draw(st.integers(3, 7))
        data.draw(values(out_channels * channels * kernel_h * kernel_w))
        data.draw(values(channels * height * width))

    draw()


def generate(work: Path) -> Iterator[Row]:
    mixes = {"default mix": (), "random alone": ("--family", "random", "--count", 10_000)}
    runs = [command(WHGFUZZ, "generate", "-o", work / name, *options) for name, options in mixes.items()]
    peer, *ours = best_of(3, lambda: plain_given(400), *runs)
    for name, seconds in zip(mixes, ours):
        rate = vectors_in(work / name) / seconds
        yield f"generate, {name}", f"{rate:,.0f}/s", f"@given {400 / peer:.0f}/s", rate / (400 / peer), ">= 10"


# Passes each request on to the command that it is given, after 3 ms of work.
_SLOWED = """import subprocess, sys, time
inner = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, bufsize=0)
for line in sys.stdin.buffer:
    until = time.process_time() + 0.003
    while time.process_time() < until: pass
    inner.stdin.write(line)"""


def jobs(work: Path) -> Iterator[Row]:
    corpus = work / "jobs"
    python_target = (WHGFUZZ, "serve", "--fault", "scalars-ignored")
    slow_target = (sys.executable, "-c", _SLOWED, c_example(work))
    commands = {
        "generate": lambda n: ("generate", "-j", n, "-o", corpus, "--count", 20_000),
        "verify": lambda n: ("verify", "-j", n, corpus),
        "run, target at 3 ms": lambda n: ("run", "-j", n, ROOT / "generated/graphs/conv.jsonl", "--", *slow_target),
        "run, target at 0.25 ms": lambda n: ("run", "-j", n, corpus, "--family", "random", "--", *python_target),
    }
    for name, words in commands.items():
        one, two = best_of(2, command(WHGFUZZ, *words(1)), command(WHGFUZZ, *words(2)))
        yield f"--jobs 2: {name}", f"{two:.1f} s", f"one job {one:.1f} s", one / two, ">= 1.7"


def run(work: Path) -> Iterator[Row]:
    target, requests = c_example(work), work / "requests"
    command(WHGFUZZ, "generate", "-j", 2, "-o", work / "run", "--count", 20_000)()
    for name, corpus in ("default corpus", ROOT / "generated"), ("with 20,000 random", work / "run"):
        requests.write_bytes(b"".join(entry.request for entry in read_entries([corpus], whgfuzz.Limits())))
        ours, peer = best_of(5, command(WHGFUZZ, "run", corpus, "--", target), command(target, stdin=requests))
        yield f"run, {name}", f"{ours:.2f} s", f"a pipe {peer:.2f} s", ours / peer, "<= 6"


def _big_conv(value_bits: int, weight_bits: int, multiplier_bits: int, shift: int) -> tuple:
    random = np.random.default_rng(0)
    source = random.integers(-(1 << value_bits), 1 << value_bits, (64, 56, 56))
    weights = random.integers(-(1 << weight_bits), 1 << weight_bits, (64, 64, 3, 3))
    multipliers = random.integers(1 << multiplier_bits - 1, 1 << multiplier_bits, 64).tolist()
    block = whgfuzz.Requant(multiplier=tuple(multipliers), shift=shift, rounding=1, pre=tuple(range(64)))
    conv = whgfuzz.Conv(
        weights=tuple(weights.ravel().tolist()), out_channels=64, kernel=(3, 3), pad=(1, 1), requant=block
    )
    model = load(whgfuzz.encode(one_node(conv, 64, (-(1 << value_bits), (1 << value_bits) - 1))))
    return model, source, weights, multipliers


def conv8(work: Path) -> Iterator[Row]:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    model, source, weights, _ = _big_conv(7, 7, 31, 40)
    graph = helper.make_graph(
        [helper.make_node("ConvInteger", ["x", "w"], ["y"], pads=[1] * 4)],
        "conv",
        [helper.make_tensor_value_info("x", TensorProto.INT8, [1, 64, 56, 56])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, None)],
        [numpy_helper.from_array(weights.astype(np.int8), "w")],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    serialized = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()
    session, feed = onnxruntime.InferenceSession(serialized, options), {"x": source[None].astype(np.int8)}
    ours, peer = best_of(30, lambda: model.run([source], ()), lambda: session.run(None, feed))
    yield "oracle, 8-bit conv", f"{ours * 1e3:.1f} ms", f"onnxruntime {peer * 1e3:.1f} ms", ours / peer, "<= 2"


def conv62(work: Path) -> Iterator[Row]:
    model, source, weights, multipliers = _big_conv(31, 23, 62, 64)
    results = {}

    def with_objects() -> None:
        padded = np.pad(source, ((0, 0), (1, 1), (1, 1))).astype(object)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
        acc = weights.reshape(64, -1).astype(object) @ windows.transpose(0, 3, 4, 1, 2).reshape(576, -1)
        products = (acc + np.arange(64).astype(object)[:, None]) * np.array(multipliers, object)[:, None]
        results["peer"] = (products + (1 << 63)) >> 64

    (ours,), (peer,) = best_of(10, lambda: results.update(ours=model.run([source], ())[1])), best_of(1, with_objects)
    if results["ours"].ravel().tolist() != results["peer"].ravel().tolist():
        raise AssertionError("the oracle and the object arrays differ")
    bits = model.bounds.stages[0]["acc"][1].bit_length()
    yield f"oracle, {bits}-bit conv", f"{ours * 1e3:.0f} ms", f"object arrays {peer:.1f} s", peer / ours, ">= 20"


def start(work: Path) -> Iterator[Row]:
    ours, peer = best_of(30, command(WHGFUZZ, "--help"), command(sys.executable, "-c", "import click, rich"))
    yield "--help", f"{ours * 1e3:.0f} ms", f"import click, rich {peer * 1e3:.0f} ms", ours / peer, "<= 1.5"


# A child's peak starts from its parent's, so a small process in between does the measuring.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def memory(work: Path) -> Iterator[Row]:
    target, boundary = c_example(work), vectors_in(ROOT / "generated")
    commands = {
        "generate": lambda n: ("generate", "-o", work / str(n), "--count", n - boundary + 800),
        "verify": lambda n: ("verify", work / str(n)),
        "fuzz": lambda n: ("fuzz", "-o", work / f"fuzz{n}", "--seed", 0, "--count", n, "--", target),
    }
    for name, words in commands.items():
        small, large = (
            int(subprocess.check_output([sys.executable, "-c", _PEAK, WHGFUZZ, *map(str, words(count))])) / 1024
            for count in (20_000, 200_000)
        )
        yield f"peak memory, {name}", f"{large:.0f} MB", f"at a tenth {small:.0f} MB", large / small, "<= 1.25"


def large(work: Path) -> Iterator[Row]:
    """Shrinks a failure in the largest decoder, against the C example with ties rounded away from zero."""
    source = (ROOT / "examples/c/whg1.c").read_text()
    broken = source.replace(*_PLANTED)
    if broken == source:
        raise AssertionError("the line to break is no longer in the C example")
    (work / "broken.c").write_text(broken)
    command("gcc", "-O2", "-I", ROOT / "examples/c", work / "broken.c", "-o", work / "broken")()
    command(WHGFUZZ, "generate", "-o", work / "large", "--family", "large", "--shard", "1/99")()
    (seconds,) = best_of(1, command(WHGFUZZ, "shrink", work / "large", "-o", work / "small", "--", work / "broken"))
    (before,), (after,) = whgfuzz.read_vectors(work / "large"), whgfuzz.read_vectors(work / "small")
    yield (
        f"shrink {len(before.graph):,} bytes to {len(after.graph)}",
        f"{seconds:.1f} s",
        "a minute",
        seconds / 60,
        "<= 1",
    )


def layers(work: Path) -> Iterator[Row]:
    """`times` is the shell's own account of its children, and so of the target alone."""
    target, account = c_example(work), work / "times"
    before = os.times()
    fuzz = "fuzz", "-o", work / "layers", "--family", "random_layer", "--seed", 1, "--time", 20
    command(WHGFUZZ, *fuzz, "--", "bash", "-c", '"$0"; times > "$1"', target, account)()
    after = os.times()
    theirs = sum(
        60 * int(minutes) + float(seconds) for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", account.read_text())
    )
    ours = after.children_user + after.children_system - before.children_user - before.children_system - theirs
    yield "fuzz, layers: processor time", f"{ours:.1f} s", f"the C example {theirs:.1f} s", ours / theirs, "<= 5"


_FIRST_RELEASE = "6bc776e"


def small(work: Path) -> Iterator[Row]:
    """Against the first release, which it takes from this checkout's history."""
    target, old, count = c_example(work), work / "old", 20_000
    old.mkdir()
    command("git", "-C", ROOT, "archive", "-o", work / "old.tar", _FIRST_RELEASE)()
    command("tar", "-xf", work / "old.tar", "-C", old)()

    def fuzz(root: Path) -> None:
        path = f"PYTHONPATH={root}:{root / 'oracle'}:{root / 'strategies'}"
        options = "-o", tempfile.mkdtemp(dir=work), "--seed", 1, "--family", "random", "--count", count
        command("env", "-u", "PYTHONDONTWRITEBYTECODE", path, WHGFUZZ, "fuzz", *options, "--", target)()

    ours, peer = best_of(5, lambda: fuzz(ROOT), lambda: fuzz(old))
    yield (
        "fuzz, small vectors",
        f"{count / ours:,.0f}/s",
        f"{_FIRST_RELEASE} {count / peer:,.0f}/s",
        peer / ours,
        ">= 1.5",
    )


_PLANTED = ("    return quotient + 1;", "    return quotient + (twice_remainder > divisor || value >= 0);")
ROWS = {row.__name__: row for row in (generate, jobs, run, small, layers, conv8, conv62, start, memory, large)}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)))
def main(names: tuple[str, ...]) -> None:
    click.echo("| work | whgfuzz | peer | ratio | target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for name in names or ROWS:
            for what, ours, peer, ratio, target in ROWS[name](Path(work)):
                click.echo(f"| {what} | {ours} | {peer} | {ratio:.2f} | {target} |")


if __name__ == "__main__":
    main()
