"""What a corpus or a finding records of the spec that it was made with. A record holds no code."""

from typing import Annotated

import msgspec
from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.spec import Listed, Spec, numbering

from .._core.text import printable
from .documents import FORMAT_VERSION

# Files that record a spec have this version, so that a release which knows of none does not misread their op numbers.
VERSION_WITH_A_SPEC = 2

_Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]{0,31}\Z")]
_Octet = Annotated[int, msgspec.Meta(ge=0, le=255)]


class OperatorRecord(Struct, frozen=True):
    name: _Name
    code: _Octet
    sources: tuple[_Octet, ...]
    own: bool


class SpecRecord(Struct, frozen=True):
    name: str
    sha256: str
    scalars: int
    operators: tuple[OperatorRecord, ...]

    def __post_init__(self) -> None:
        if strays := {one.name for one in self.operators if not one.own} - set(OPERATOR_NAMES):
            raise ValueError(f"{min(strays)} is no built-in operator")
        try:
            _ = self.numbering().by_code
        except SpecError as error:
            raise ValueError(str(error)) from None

    def __str__(self) -> str:
        return f"the spec {self.name} (sha256 {printable(self.sha256[:12])})"

    def numbering(self) -> Spec:
        listed = [Listed(one.name, one.code, one.sources, one.own) for one in self.operators]
        return numbering(self.name, self.sha256, self.scalars, listed)


def record_of(spec: Spec) -> SpecRecord | None:
    """None for the built-in operators."""
    if not spec.sha256:
        return None
    operators = [OperatorRecord(one.name, one.code, one.sources, one.is_own) for one in spec.by_code.values()]
    return SpecRecord(spec.name, spec.sha256, spec.scalars, tuple(operators))


def version_for(record: SpecRecord | None) -> int:
    return VERSION_WITH_A_SPEC if record else FORMAT_VERSION
