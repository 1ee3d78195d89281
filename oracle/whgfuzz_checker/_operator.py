"""What the model asks of every operator."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ._integers import Interval
from ._reader import Reader, need

Shape = tuple[int, ...]


class Axis(NamedTuple):
    kernel: int
    stride: int
    pad: int

    def output_extent(self, extent: int, refusal: str) -> int:
        slack = extent + 2 * self.pad - self.kernel
        need(slack >= 0, refusal)
        return slack // self.stride + 1


class Operator(ABC):
    rows = columns = Axis(kernel=1, stride=1, pad=0)

    @abstractmethod
    def __init__(self, payload: Reader, source_channels: int, result_channels: int) -> None: ...

    @abstractmethod
    def bound(self, lo: int, hi: int) -> tuple[Interval, bool]:
        """Give the result's interval before its check, and whether the parameters and inner stages fit acc32."""

    @abstractmethod
    def run(self, values: list[int], source: Shape, result: Shape) -> list[int]: ...


def split(values: list[int], parts: int) -> list[list[int]]:
    size = len(values) // parts
    return [values[start : start + size] for start in range(0, len(values), size)]
