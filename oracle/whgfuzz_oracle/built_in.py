"""The names of the built-in operators, in the order of their numbers from 1. Free of NumPy."""

OPERATOR_NAMES = ("conv", "rq", "lut16", "sigmoid", "elu", "l2norm")


# The one that is a requantisation block and nothing else.
BARE_BLOCK = "rq"
