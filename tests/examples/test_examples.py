"""The example targets."""

import re
import shutil
import subprocess
import sys

import pytest

import whgfuzz
from devkit.c_faults import building, first, second
from tests.support import GENERATED, ROOT
from whgfuzz_strategies.families.parts import one_node


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    build = tmp_path_factory.mktemp("c")
    subprocess.run(
        ["make", "-C", ROOT / "examples/c", "CC=gcc", f"BUILD={build}", build / "whg1-sanitized"], check=True
    )
    return build / "whg1-sanitized"


@pytest.mark.slow
def test_the_corpus_exposes_bugs_that_need_many_lanes_at_once(cli, tmp_path, monkeypatch):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    names = "shift-spread-assert", "l2norm-float-root", "patch-buffer-overrun"
    target = building.build({name: (first.FAULTS | second.FAULTS)[name] for name in names}, tmp_path)
    cli("run", GENERATED, "--", target)
    for name in names:
        monkeypatch.setenv("WHG_BUGS", name)
        cli("run", GENERATED, "--", target, code=1)


@pytest.mark.slow
def test_the_c_example_passes_the_corpus_and_a_short_campaign(cli, sanitized):
    assert " 0 skip" in cli("run", GENERATED, "--timeout", 60, "--", sanitized).stdout
    assert (
        "No findings"
        in cli("fuzz", "-o", "out", "--seed", 7, "--count", 12000, "--timeout", 60, "--", sanitized).stdout
    )


def test_the_c_example_passes_upstream(cli, sanitized, upstream):
    assert "95 pass" in cli("run", upstream, "--", sanitized).stdout


def test_the_onnxruntime_adapter_computes_8_bit_convs(cli, tmp_path):
    """The values are too small to saturate on any processor."""
    pytest.importorskip("onnxruntime")
    block = whgfuzz.Requant(multiplier=(3, -5), shift=2, rounding=2, pre=(1, 2))
    conv = whgfuzz.Conv(weights=(1, -2, 3, 4), out_channels=2, groups=2, kernel=(1, 2), pad=(1, 0), requant=block)
    graphs = [one_node(conv, 2, span) for span in ((-128, 127), (0, 255), (0, 256))]
    whgfuzz.write_vectors(
        tmp_path / "v.jsonl", [whgfuzz.make_vector(graph, [[[[1, 2, 3]], [[9, 8, 7]]]]) for graph in graphs]
    )
    done = cli("run", "v.jsonl", "--timeout", 60, "--", sys.executable, ROOT / "examples/onnxruntime_conv.py")
    assert "2 pass, 1 skip" in done.stdout


def python_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def pytest_on(folder, blocks, *options):
    (folder / "test_docs.py").write_text("\n".join(blocks))
    command = [sys.executable, "-m", "pytest", "-q", "--hypothesis-seed=0", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_python_examples_in_the_docs_run(tmp_path):
    done = pytest_on(tmp_path, python_in("docs/api.md"), f"--whg-corpus={GENERATED / 'graphs/elu.jsonl'}")
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-2000:]


@pytest.mark.slow
def test_the_hypothesis_examples_run_with_default_health_checks(tmp_path):
    """The README's test has the name of the manual's, so it replaces that one."""
    (tmp_path / "my_runtime.py").write_text("from devkit.implementations import with_faults\nload = with_faults()")
    done = pytest_on(tmp_path, [*python_in("docs/hypothesis.md"), *python_in("README.md")], "-o", f"pythonpath={ROOT}")
    assert done.returncode == 0 and "4 passed" in done.stdout, done.stdout[-2000:]
