"""A second implementation of WHG1, written from the format document alone with only the standard library."""

from ._model import Loaded, load
from ._reader import Refused

__all__ = ["Loaded", "Refused", "load"]
