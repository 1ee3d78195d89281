import ctypes
import struct
import sys
from fractions import Fraction


def row(n):
    return ([0] * n)[n]


def bias(n):
    return ([0] * n)[n]


def mean(n):
    return Fraction(n, 0)


def norm(n):
    return Fraction(n, 0)


def key(n):
    return {}["x" * n]


def chained(n):
    try:
        struct.unpack("<I", bytes(n))
    except struct.error as error:
        raise ValueError(f"bad shape {[n] * n}") from error


def recursion(n):
    return recursion(n + 1)


def null(n):
    return ctypes.string_at(n)


globals()[sys.argv[1]](int(sys.argv[2]))
