"""A random node for each built-in operator, valid by construction for the source that it will read."""

from .base import Builder
from .conv import ConvBuilder
from .exponentials import EluBuilder, SigmoidBuilder
from .l2norm import L2NormBuilder
from .lut16 import Lut16Builder
from .rq import RqBuilder

BUILDERS: dict[str, Builder] = {
    "conv": ConvBuilder(),
    "rq": RqBuilder(),
    "lut16": Lut16Builder(),
    "sigmoid": SigmoidBuilder(),
    "elu": EluBuilder(),
    "l2norm": L2NormBuilder(),
}
