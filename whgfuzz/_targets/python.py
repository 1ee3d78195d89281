"""An implementation written as Python functions.

def load(graph: bytes):                  # may raise Refuse("model_mismatch") or NotImplementedError
    def decode(inputs, scalars):         # may raise Refuse("geometry_mismatch") or Refuse("field_range")
        return [array, ...]
    return decode                        # with an optional attribute `profiles`
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from whgfuzz_oracle.arrays import to_array
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.values import OK, Answer, Case, Result, Tensor

from .._core.errors import InputError
from .._core.outcomes import UNSUPPORTED
from .._core.tensors import exact_tensor

Implementation: TypeAlias = Callable[[bytes], Any]


class Refuse(Exception):
    """Raised by a Python implementation to refuse a graph or a decode with this code."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


def check_signature(implementation: Implementation) -> None:
    try:
        inspect.signature(implementation).bind(b"")
    except TypeError:
        raise InputError("the function must take the graph's bytes alone, and return decode(inputs, scalars)") from None
    except ValueError:
        # Some built-in functions have no signature to look at.
        pass


def _array(tensor: Tensor) -> Any:
    try:
        return to_array(tensor).copy()
    except ValueError:
        # NumPy cannot hold every shape that a vector can ask to have refused.
        return np.zeros(
            [min(extent, 1 << 15) for extent in tensor.shape[:4]] if not prod(tensor.shape) else 1, np.int64
        )


def answer_of(implementation: Implementation, case: Case) -> Answer:
    try:
        decode = implementation(case.graph)
    except (Refuse, Refusal) as refusal:
        return Answer(refusal.code)
    except NotImplementedError:
        return Answer(UNSUPPORTED)
    if not callable(decode):
        raise TypeError(
            f"the implementation must return a function decode(inputs, scalars), not {type(decode).__name__}"
        )
    results: list[Result] = []
    for arguments in case.decodes:
        try:
            outputs = decode([_array(tensor) for tensor in arguments.inputs], list(arguments.scalars))
        except (Refuse, Refusal) as refusal:
            results.append(refusal.code)
        except NotImplementedError:
            return Answer(UNSUPPORTED)
        else:
            if not isinstance(outputs, list | tuple):
                raise TypeError(
                    f"decode must return a list with an array for each output, not {type(outputs).__name__}"
                )
            results.append(tuple(map(exact_tensor, outputs)))
    profiles = getattr(decode, "profiles", None)
    profiles = [profiles] if isinstance(profiles, str) else profiles
    return Answer(OK, None if profiles is None else tuple(sorted(profiles)), tuple(results))
