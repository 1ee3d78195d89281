"""Generate conformance corpora for WHG1, fuzz implementations of it and shrink their failures.

The public API is what this module, `whgfuzz.strategies` and `whgfuzz.spec` list in `__all__`.
Everything else is private.
"""

from ._version import __version__

# Not imported from `typing`, and every name is loaded on first use, so that `whgfuzz --help` starts at once.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from whgfuzz_oracle.errors import LimitExceeded, Refusal
    from whgfuzz_oracle.graph import Clamp, Graph, Input, Node, Require, TensorSpec
    from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Requant, Rq, Sigmoid
    from whgfuzz_oracle.values import Decode, Limits, Tensor

    from ._api import Model, assert_conforms, encode, explain, load, make_vector, open_rules, parse, serve_conv
    from ._core.errors import Disagreement, InputError
    from ._core.records import GraphBuilder
    from ._core.vector import Vector
    from ._files.vectors import read_vectors, write_vectors
    from ._targets.python import Refuse
    from ._targets.tracing import mark_path

__all__ = [
    "Clamp", "Conv", "Decode", "Disagreement", "Elu", "Graph", "GraphBuilder", "Input", "InputError", "L2Norm",
    "LimitExceeded", "Limits", "Lut16", "Model", "Node", "Refusal", "Refuse", "Requant", "Require", "Rq", "Sigmoid",
    "Tensor", "TensorSpec", "Vector", "__version__", "assert_conforms", "encode", "explain", "load", "make_vector",
    "mark_path", "open_rules", "parse", "read_vectors", "serve_conv", "write_vectors",
]  # fmt: skip

_HOMES = {
    "whgfuzz_oracle.errors": "LimitExceeded Refusal",
    "whgfuzz_oracle.graph": "Clamp Graph Input Node Require TensorSpec",
    "whgfuzz_oracle.ops": "Conv Elu L2Norm Lut16 Requant Rq Sigmoid",
    "whgfuzz_oracle.values": "Decode Limits Tensor",
    "whgfuzz._api": "Model assert_conforms encode explain load make_vector open_rules parse serve_conv",
    "whgfuzz._core.errors": "Disagreement InputError",
    "whgfuzz._files.vectors": "read_vectors write_vectors",
    "whgfuzz._core.records": "GraphBuilder",
    "whgfuzz._targets.python": "Refuse",
    "whgfuzz._targets.tracing": "mark_path",
    "whgfuzz._core.vector": "Vector",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in ("spec", "strategies"):
            return import_module(f"whgfuzz.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(home), name)
                return value
        raise AttributeError(f"module 'whgfuzz' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "spec", "strategies"]
