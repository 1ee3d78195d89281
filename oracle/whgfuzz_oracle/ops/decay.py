"""The fixed-point exponential that sigmoid and elu share. Provisional."""

ONE = 1 << 30
LOG2_E = 1549082005
MAX_IN_FRAC = 62


def decay(argument: int, in_frac: int) -> int:
    """About 2^30 * exp(-argument / 2^in_frac), for argument >= 0."""
    halvings, rest = divmod(argument * LOG2_E >> in_frac, ONE)
    if halvings > 30:
        return 0
    power = -57204805 + (7356204 * rest >> 30)
    power = 257158261 + (power * rest >> 30)
    power = -744180572 + (power * rest >> 30)
    return (ONE + (power * rest >> 30)) >> halvings
