"""`whgfuzz.serve_conv`, which makes a target of one kernel."""

import sys

import pytest

from tests.support import GENERATED, findings_in

KERNEL = """
import numpy as np
import whgfuzz


def accumulate(x, weights, stride, pad, groups):
    assert x.dtype.itemsize == weights.dtype.itemsize == 1
    padded = np.pad(x.astype(np.int64), [(0, 0), (pad[0],) * 2, (pad[1],) * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], (1, 2))[:, :: stride[0], :: stride[1]]
    grouped = windows.reshape(groups, -1, *windows.shape[1:])
    acc = np.einsum("gchwij,gocij->gohw", grouped, weights.astype(np.int64).reshape(groups, -1, *weights.shape[1:]))
    acc = acc.reshape(-1, *acc.shape[2:])
    %s
    return acc


whgfuzz.serve_conv(accumulate, domain="%s")
"""
DOMAIN = "conv[source_bits<=8, weight_bits<=8, pad<=64]"


def kernel(tmp_path, line="pass"):
    (tmp_path / "kernel.py").write_text(KERNEL % (line, DOMAIN))
    return "--", sys.executable, "kernel.py"


@pytest.mark.parametrize("line", ["pass", "acc = acc.astype(float)"])
def test_a_right_kernel_passes_with_every_other_operator_around_it(cli, tmp_path, line):
    done = cli(
        "run", GENERATED, "--family", "kernel,pair,coincidence,check", "--domain", DOMAIN, *kernel(tmp_path, line)
    )
    assert " 0 skip" in done.stdout


@pytest.mark.parametrize(
    ("line", "outcome"),
    [("acc += 2**62", "wrong-value"), ("acc = acc[:, :, :1]", "wrong-shape"), ("acc = acc + 0.25", "crash")],
)
def test_a_wrong_kernel_fails(cli, tmp_path, line, outcome):
    done = cli(
        "run",
        GENERATED,
        "--family",
        "layer",
        "--match",
        "conv[groups>1, kernel=5, stride=2]",
        *kernel(tmp_path, line),
        code=1,
    )
    assert f"{outcome} " in done.stdout


def test_a_layer_sized_failure_shrinks_to_its_threshold(cli, tmp_path):
    bug = "acc[:, :, -1] *= not (weights.shape[1] >= 48 and weights.shape[3] == 3 and stride[1] == 2)"
    options = "--family", "random_layer", "--ops", "conv", "--domain", DOMAIN, "--seed", 1, "--count", 2000
    cli("fuzz", "-o", "out", *options, "--max-findings", 1, *kernel(tmp_path, bug), code=1)
    (finding,) = findings_in(tmp_path / "out")
    assert "48 channels" in finding["graph"] and "out_channels 1, kernel 1 x 3, stride 1 x 2" in finding["graph"]
