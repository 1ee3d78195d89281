"""Every family, in the order in which a corpus holds them."""

from ..layered.graphs import layer_case, small_case
from ..layered.tangles import tangled_case
from ..structured.graphs import structured_case
from .acc32 import ACC32
from .accumulators import ACCUMULATE
from .blocks import BLOCKS
from .checks import CHECK
from .combinations import COMBINATIONS
from .declared import DECLARED
from .exponentials import EXPONENTIAL
from .family import Drawn, Family, Plan
from .feeds import FEEDS
from .flaws import FLAWS
from .geometry import GEOMETRY, HUGE_PAD
from .histories import HISTORIES
from .intervals import BOUND, INTERVAL
from .kernels import KERNELS
from .lanes import LANES
from .large import LARGE
from .layers import LAYERS
from .limits import EDGE32, EDGE64, STEP8_Q, WIDTHS
from .malformed import MALFORMED, TRUNCATED
from .norms import NORM
from .open_rules import OPEN_RULES
from .optimised import COINCIDENCES, LAYER_COVER
from .peepholes import PEEPHOLES
from .pins import PINS
from .rounding import PRODUCTS, SHIFTS, TIES
from .sizes import SIZES
from .state import STATE
from .surroundings import SURROUNDED
from .sweeps import SWEEPS
from .tables import LUT
from .twins import TWINS
from .volumes import VOLUMES
from .windows import WINDOWS
from .wiring import PAIRS, WIRING

__all__ = [
    "BOUNDARY_FAMILIES",
    "DRAWN_FAMILIES",
    "FAMILIES",
    "RANDOM",
    "RANDOM_LAYERS",
    "STRUCTURED",
    "TANGLES",
    "Drawn",
    "Family",
    "Plan",
]

RANDOM = Drawn(
    "random", "Catches mistakes that need several features at once, which no other family lists.", small_case
)
RANDOM_LAYERS = Drawn(
    "random_layer",
    "Catches the bugs of blocked and vectorised kernels, on layers of real sizes.",
    layer_case,
    count=100,
)
TANGLES = Drawn("tangle", "Catches the bugs of graph optimisers and memory planners, in up to 30 nodes.", tangled_case)
STRUCTURED = Drawn(
    "structured", "Catches shortcuts for the regular weights, tables, inputs and nodes of real models.", structured_case
)
DRAWN_FAMILIES = {family.name: family for family in (RANDOM, RANDOM_LAYERS, TANGLES, STRUCTURED)}

BOUNDARY_FAMILIES = {
    family.name: family
    for family in (
        OPEN_RULES, BOUND, GEOMETRY, EDGE32, CHECK, STEP8_Q, ACC32, EDGE64, SURROUNDED, WIDTHS, INTERVAL, TIES, SHIFTS,
        PRODUCTS, KERNELS, LAYERS, ACCUMULATE, COMBINATIONS, SIZES, LANES, VOLUMES, LUT, EXPONENTIAL, NORM,
        PAIRS, WIRING, STATE, TWINS, DECLARED, MALFORMED, TRUNCATED, LAYER_COVER, COINCIDENCES, PEEPHOLES,
        SWEEPS, WINDOWS, BLOCKS, HISTORIES, FEEDS, PINS, FLAWS, HUGE_PAD, LARGE,
    )
}  # fmt: skip
FAMILIES: dict[str, Family] = {**BOUNDARY_FAMILIES, **DRAWN_FAMILIES}
