"""What a spec file imports, to define its own operators."""

from whgfuzz_oracle.authoring import exact, need, padded, round_divide, round_shift, stage
from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.field_types import I8, I16, I32, I64, U8, U16, U32, U64, ArrayOf, Block, Rounding, Width, Zeros
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.stages import Source

from ._core.errors import ComputedOnce
from ._targets.specs import CheckedSpec as Spec
from ._targets.specs import load_spec

__all__ = [
    "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "ArrayOf", "Block", "ComputedOnce", "Operator", "Requant",
    "Rounding", "Source", "Spec", "SpecError", "Width", "Zeros", "exact", "load_spec", "need", "padded",
    "round_divide", "round_shift", "stage",
]  # fmt: skip
