"""Every family, in the order in which a corpus holds them."""

from .acc32 import ACC32
from .accumulators import ACCUMULATE
from .checks import CHECK
from .combinations import COMBINATIONS
from .declared import DECLARED
from .exponentials import EXPONENTIAL
from .family import Family, Plan
from .geometry import GEOMETRY, HUGE_PAD
from .intervals import BOUND, INTERVAL
from .kernels import KERNELS
from .lanes import LANES
from .large import LARGE
from .layers import LAYERS
from .limits import EDGE32, EDGE64, STEP8_Q, WIDTHS
from .malformed import MALFORMED, TRUNCATED
from .norms import NORM
from .open_rules import OPEN_RULES
from .rounding import PRODUCTS, SHIFTS, TIES
from .sizes import SIZES
from .state import STATE
from .surroundings import SURROUNDED
from .tables import LUT
from .twins import TWINS
from .volumes import VOLUMES
from .wiring import PAIRS, WIRING

__all__ = ["BOUNDARY_FAMILIES", "FAMILIES", "RANDOM", "Family", "Plan"]

# It has no plans: `draft.random_case` builds any number of its vectors.
RANDOM = Family("random", "Catches mistakes that need several features at once, which no other family lists.")

BOUNDARY_FAMILIES = {
    family.name: family
    for family in (
        OPEN_RULES, BOUND, GEOMETRY, EDGE32, CHECK, STEP8_Q, ACC32, EDGE64, SURROUNDED, WIDTHS, INTERVAL, TIES, SHIFTS,
        PRODUCTS, KERNELS, LAYERS, ACCUMULATE, COMBINATIONS, SIZES, LANES, VOLUMES, LUT, EXPONENTIAL, NORM,
        PAIRS, WIRING, STATE, TWINS, DECLARED, MALFORMED, TRUNCATED, HUGE_PAD, LARGE,
    )
}  # fmt: skip
FAMILIES = {**BOUNDARY_FAMILIES, RANDOM.name: RANDOM}
