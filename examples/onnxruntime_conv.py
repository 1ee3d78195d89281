"""onnxruntime's ConvInteger as a target. docs/libraries.md says how to fuzz it."""

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import whgfuzz

DOMAIN = "conv[source_bits<=8, weight_bits<=8, acc_bits<=32, stride<=64, pad<=64]"


def accumulate(x, weights, stride, pad, groups):
    node = helper.make_node("ConvInteger", ["x", "w"], ["acc"], strides=stride, pads=[*pad, *pad], group=groups)
    source = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), [1, *x.shape])
    result = helper.make_tensor_value_info("acc", TensorProto.INT32, None)
    graph = helper.make_graph([node], "conv", [source], [result], [numpy_helper.from_array(weights, "w")])
    # Versions are pinned because onnx defaults to its newest, which onnxruntime may not read yet.
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, {"x": x[None]})[0][0]


if __name__ == "__main__":
    whgfuzz.serve_conv(accumulate, domain=DOMAIN)
