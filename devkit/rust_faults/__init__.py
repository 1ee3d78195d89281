"""Bugs for the fast paths of examples/rust. A model planted them without sight of the generator.

All of them go into one copy of the example. The environment variable WHG_BUGS, a list of names with commas between
them, switches them on; with none on, the program is correct. Those with `needs_avx2` show only where AVX2 runs.

    python -m devkit.rust_faults --check [--build DIR]
"""

from .building import Builds, build
from .catalogue import FAULTS
from .fault import Fault

__all__ = ["FAULTS", "Builds", "Fault", "build"]
