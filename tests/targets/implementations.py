"""Python implementations for `whgfuzz serve implementations:NAME`, each with its own kind of mistake."""

import itertools
import os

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
