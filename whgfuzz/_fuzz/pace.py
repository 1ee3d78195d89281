"""What a vector costs with this target, and so how large a one it can afford."""

from whgfuzz_oracle.integers import clip
from whgfuzz_strategies.space import DEFAULT_WORK

from .._targets.target import Spent

# Past this, a layer tells nothing more, and takes much memory.
MOST_WORK = 1 << 27
_LEAST_WORK, _FIRST_WORK = 1 << 16, 1 << 21
# The largest layer may take the target this long, or as long as this many small vectors.
_SECONDS_FOR_THE_LARGEST, _SMALL_FOR_THE_LARGEST = 0.3, 16
# Vectors with less work than this show the cost of a request, and the others that of work.
_SMALL = 1 << 16


class Pace:
    """Without `adapts` it stays at that of compiled code, so that a seed fixes the vectors."""

    def __init__(self, *, adapts: bool) -> None:
        self.adapts = adapts
        self._small, self._large = Spent(), Spent()
        self.most_work = _FIRST_WORK if adapts else DEFAULT_WORK

    @property
    def seconds_for_a_request(self) -> float:
        return self._small.seconds / self._small.requests if self._small.requests else 0

    @property
    def seconds_for_work(self) -> float:
        large = self._large
        return max(large.seconds - large.requests * self.seconds_for_a_request, 0) / large.work if large.work else 0

    def learn(self, spent: Spent) -> None:
        if not (self.adapts and spent.requests):
            return
        if spent.work < _SMALL * spent.requests:
            self._small.add(spent)
            return
        self._large.add(spent)
        seconds = max(_SECONDS_FOR_THE_LARGEST, _SMALL_FOR_THE_LARGEST * self.seconds_for_a_request)
        affordable = int(seconds / max(self.seconds_for_work, 1e-12))
        # In powers of two, so that noise in the timing seldom changes a vector.
        self.most_work = 1 << clip(affordable, (_LEAST_WORK, min(8 * self.most_work, MOST_WORK))).bit_length() - 1
