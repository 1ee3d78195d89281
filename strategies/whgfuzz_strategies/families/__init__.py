"""Every family, in the order in which a corpus holds them."""

from .checks import CHECK
from .exponentials import EXPONENTIAL
from .family import Family, Plan
from .geometry import DECLARED, GEOMETRY
from .intervals import BOUND, INTERVAL
from .kernels import ACCUMULATE, KERNELS, SIZES
from .large import LARGE
from .limits import ACC32, EDGE32, EDGE64, STEP8_Q, WIDTHS
from .malformed import MALFORMED, TRUNCATED
from .norms import NORM
from .open_rules import OPEN_RULES
from .rounding import PRODUCTS, SHIFTS, TIES
from .tables import LUT
from .twins import TWINS
from .wiring import PAIRS, STATE, WIRING

__all__ = ["BOUNDARY_FAMILIES", "FAMILIES", "RANDOM", "Family", "Plan"]

# It has no plans: `draft.random_case` builds any number of its vectors.
RANDOM = Family("random", "Catches mistakes that need several features at once, which no other family lists.")

BOUNDARY_FAMILIES = {
    family.name: family
    for family in (
        OPEN_RULES, BOUND, GEOMETRY, EDGE32, CHECK, STEP8_Q, ACC32, EDGE64, WIDTHS, INTERVAL, TIES, SHIFTS, PRODUCTS,
        KERNELS, ACCUMULATE, SIZES, LUT, EXPONENTIAL, NORM, PAIRS, WIRING, STATE, TWINS, DECLARED, MALFORMED,
        TRUNCATED, LARGE,
    )
}  # fmt: skip
FAMILIES = {**BOUNDARY_FAMILIES, RANDOM.name: RANDOM}
