"""The built-in operators."""

from ..operators import Operator
from ..requant import Requant
from .conv import Conv
from .elu import Elu
from .l2norm import L2Norm
from .lut16 import Lut16
from .rq import Rq
from .sigmoid import Sigmoid

__all__ = ["OPERATORS", "Conv", "Elu", "L2Norm", "Lut16", "Operator", "Requant", "Rq", "Sigmoid"]

OPERATORS: dict[str, type[Operator]] = {op.name: op for op in (Conv, Rq, Lut16, Sigmoid, Elu, L2Norm)}
