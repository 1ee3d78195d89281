"""What can come of putting one vector to a target."""

from __future__ import annotations

from msgspec import Struct

from whgfuzz_oracle.values import Answer

from .differences import Difference

PASS, SKIP, CRASH, HANG, PROTOCOL = "pass", "skip", "crash", "hang", "protocol"
UNSUPPORTED = "unsupported"
NO_REPLY = (CRASH, HANG, PROTOCOL)


class Verdict(Struct, gc=False):
    """For a failure, `log` is the end of the target's standard error, and `paths` are those that its reply named."""

    outcome: str
    detail: str = ""
    actual: Answer | None = None
    difference: Difference | None = None
    log: bytes = b""
    paths: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return self.outcome != PASS and self.outcome != SKIP


PASSED = Verdict(PASS)


class CheckerFailed(Exception):
    """An outside checker gave no valid reply on one case."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict
