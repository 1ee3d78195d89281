"""Python implementations for `whgfuzz serve implementations:NAME`, each with its own kind of mistake."""

import itertools
import os

from msgspec.structs import replace

import whgfuzz


def correct(graph):
    model = whgfuzz.load(graph)

    def decode(inputs, scalars):
        model.shapes([array.shape for array in inputs], scalars)
        print("this goes to the log")
        return model.evaluate(*inputs)

    decode.profiles = model.profiles
    return decode


def _with_wrong_outputs(graph, is_wrong):
    decode = correct(graph)
    return lambda inputs, scalars: [array ^ is_wrong(inputs) for array in decode(inputs, scalars)]


def wrong_on_large_inputs(graph):
    return _with_wrong_outputs(graph, lambda inputs: int(inputs[0].max() >= 77))


def flaky(graph):
    return _with_wrong_outputs(graph, lambda inputs: int(os.urandom(1)[0] < 8))


_requests = itertools.count(1)


def wrong_on_the_fifth_request(graph):
    is_fifth = next(_requests) == 5
    return _with_wrong_outputs(graph, lambda inputs: int(is_fifth))


def raises(graph):
    raise RuntimeError("not written yet")


def only_acc32_convs(graph):
    model = whgfuzz.load(graph)
    if "acc32" not in model.profiles or not all(isinstance(node.op, whgfuzz.Conv) for node in model.graph.nodes):
        raise NotImplementedError
    return correct(graph)


def _foreign(graph, limit):
    """Knows an operator that whgfuzz does not: it returns its input, and the broken one saturates it."""
    if graph[116:117] != b"\x63":
        return correct(graph)
    return lambda inputs, scalars: [inputs[0].clip(None, limit)]


def foreign(graph):
    return _foreign(graph, 1 << 62)


def foreign_broken(graph):
    return _foreign(graph, 50)


def admits_all(graph):
    decode = correct(graph)
    decode.profiles = "acc32", "acc64"
    return decode


def admits_all_and_wraps(graph):
    decode = admits_all(graph)

    def wrapping(inputs, scalars):
        return [array.astype("int32") for array in decode(inputs, scalars)]

    wrapping.profiles = decode.profiles
    return wrapping


def cuts_alpha(graph):
    try:
        parsed = whgfuzz.parse(graph)
    except whgfuzz.Refusal:
        return correct(graph)
    ops = [replace(one.op, alpha=one.op.alpha % 2**31) if one.op.name == "elu" else one.op for one in parsed.nodes]
    nodes = tuple([replace(node, op=op) for node, op in zip(parsed.nodes, ops)])
    return correct(whgfuzz.encode(replace(parsed, nodes=nodes)))
