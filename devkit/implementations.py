"""Faulty implementations as Python functions, in the form that `assert_conforms` takes."""

import numpy as np

import whgfuzz
from devkit import dialect_faults
from devkit.fault_witnesses import WITNESSES
from devkit.plain_faults import HELD_OUT, PLAIN
from examples import dialect_checker
from whgfuzz._core.differences import first_difference
from whgfuzz._core.vector import answer_in, case_in
from whgfuzz._faults import CATALOGUE, plant
from whgfuzz._faults.integers import wrap
from whgfuzz._faults.model import Refusal
from whgfuzz._faults.runtime import Runtime
from whgfuzz._targets.python import answer_of

_OUTSIDE_THE_CATALOGUE = PLAIN | HELD_OUT


def _array(shape, data):
    return np.array([wrap(int(value), 64) for value in data], np.int64).reshape(shape)


def with_faults(*names):
    """Faults of the catalogue, or else of plain_faults.py. `load.reset()` stands for a fresh process."""
    if all(name in CATALOGUE for name in names):
        kind = type(plant(names))
    else:
        kind = type("FaultyRuntime", (*[_OUTSIDE_THE_CATALOGUE[name] for name in names], Runtime), {})
    per_process = {}

    def load(graph):
        runtime = kind()
        runtime.per_process, runtime._blob = per_process, graph
        try:
            runtime.load(graph)
        except Refusal as refusal:
            raise whgfuzz.Refuse(refusal.code) from None

        def decode(inputs, scalars):
            tensors = tuple(whgfuzz.Tensor(array.shape, tuple(array.ravel().tolist())) for array in inputs)
            result = runtime.decode(whgfuzz.Decode(tensors, tuple(scalars)))
            if isinstance(result, str):
                raise whgfuzz.Refuse(result)
            return [_array(tensor.shape, tensor.data) for tensor in result]

        decode.profiles = ["acc32", "acc64"] if runtime.graph.acc32 else ["acc64"]
        return decode

    load.reset = per_process.clear
    return load


def dialect_with_fault(name=None):
    """The example dialect, with a bug of dialect_faults.py."""
    kind = dialect_faults.FAULTS[name].load if name else dialect_checker.Graph

    def load(graph):
        try:
            model = kind(graph)
        except dialect_checker.Refusal as refusal:
            raise whgfuzz.Refuse(str(refusal)) from None

        def decode(inputs, scalars):
            try:
                outputs = model.decode([{"shape": x.shape, "data": x.ravel().tolist()} for x in inputs], scalars)
            except dialect_checker.Refusal as refusal:
                raise whgfuzz.Refuse(str(refusal)) from None
            return [_array([int(extent) for extent in one["shape"]], one["data"]) for one in outputs]

        decode.profiles = ["acc32", "acc64"] if model.acc32 else ["acc64"]
        return decode

    return load


def fails(load, vector):
    try:
        return first_difference(answer_in(vector), answer_of(load, case_in(vector))) is not None
    except Exception:
        return True


def visible_faults():
    """The catalogue's faults that one request shows to `assert_conforms`."""
    single = [name for name, fault in CATALOGUE.items() if not fault.needs_history]
    witnesses = {name: whgfuzz.make_vector(WITNESSES[name][-1].graph, *WITNESSES[name][-1].decodes) for name in single}
    return [name for name in single if fails(with_faults(name), witnesses[name])]
