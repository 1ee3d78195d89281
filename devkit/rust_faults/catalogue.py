"""Every bug by name. Its place in this order is its number in the Rust source."""

from .broad import BROAD
from .fault import Fault
from .medium import MEDIUM
from .narrow import NARROW

FAULTS: dict[str, Fault] = {fault.name: fault for fault in (*BROAD, *MEDIUM, *NARROW)}
