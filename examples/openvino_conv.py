"""OpenVINO's float32 convolution on the CPU as a target. docs/libraries.md says how to fuzz it."""

import sys

import numpy as np

import whgfuzz

# Importing openvino also imports its model converter, which starts telemetry, unless that import fails.
sys.modules["openvino.tools.ovc"] = None
import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

DOMAIN = "conv[source_bits<=24, weight_bits<=24, acc_bits<=25, stride<=64, pad<=64]"
CONFIG = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}  # The default precision may be bfloat16.
CORE = openvino.Core()


def accumulate(x, weights, stride, pad, groups):
    source = ops.parameter([1, *x.shape], np.float32)
    weights = weights.astype(np.float32)
    if groups == 1:
        node = ops.convolution(source, weights, stride, pad, pad, [1, 1])
    else:
        node = ops.group_convolution(source, weights.reshape(groups, -1, *weights.shape[1:]), stride, pad, pad, [1, 1])
    model = CORE.compile_model(openvino.Model([node], [source]), "CPU", CONFIG)
    return model(x[None].astype(np.float32))[0][0]


if __name__ == "__main__":
    whgfuzz.serve_conv(accumulate, domain=DOMAIN)
