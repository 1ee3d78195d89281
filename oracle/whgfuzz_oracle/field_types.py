"""The types of a payload's fields. A limit or a count may be a function of the fields before it."""

import struct
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

from . import integers
from .integers import Span, narrowest, signed
from .requant import Requant
from .wire import Payload, pack_signed


class Context(SimpleNamespace):
    """Holds the earlier fields, `source_channels`, `sources`, `result_channels` and `scalars`."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"the node has no {name} here, only its earlier fields and counts: {', '.join(filter(None, vars(self)))}"
        )


Amount: TypeAlias = int | Callable[[Any], int]


def context_for(sources: Sequence[int], result_channels: int, scalars: int) -> Context:
    return Context(source_channels=sources[0], sources=tuple(sources), result_channels=result_channels, scalars=scalars)


def amount_in(amount: Amount, node: Context) -> int:
    value = amount(node) if callable(amount) else amount
    if not isinstance(value, int):
        raise TypeError(f"a limit or a count must be an integer, not {value!r}")
    return value


def _check_amounts(*amounts: object) -> None:
    for amount in amounts:
        if not (amount is None or isinstance(amount, int) or callable(amount)):
            raise TypeError(f"a limit or a count is an integer or a function of the node, not {amount!r}")


class FieldType:
    def read(self, payload: Payload, name: str, node: Context) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> bytes:
        raise NotImplementedError


class Integer(FieldType):
    """A value outside `least` to `most`, other than `equals` or not in `one_of`, refuses the load.

    With `acc32`, a value outside i32, or outside the pair that is given, keeps the graph out of acc32.
    """

    size: ClassVar[int]
    is_signed: ClassVar[bool] = False

    def __init__(
        self,
        *,
        least: Amount | None = None,
        most: Amount | None = None,
        equals: Amount | None = None,
        one_of: Iterable[int] | None = None,
        acc32: bool | Span = False,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(f"{min(unknown)}= is no option; they are least, most, equals, one_of and acc32")
        _check_amounts(least, most, equals)
        self.storable: Span = signed(8 * self.size) if self.is_signed else (0, (1 << 8 * self.size) - 1)
        self.one_of = None if one_of is None else tuple(sorted(set(one_of)))
        if self.one_of == ():
            raise ValueError("one_of is empty")
        if (equals is not None or self.one_of) and (least is not None or most is not None):
            raise ValueError("give least and most, or equals, or one_of")
        if equals is not None:
            least = most = equals
        elif self.one_of:
            least, most = self.one_of[0], self.one_of[-1]
        self.least = self.storable[0] if least is None else least
        self.most = self.storable[1] if most is None else most
        fixed = [end for end in (self.least, self.most) if isinstance(end, int)]
        if fixed != sorted(fixed) or not all(self.storable[0] <= end <= self.storable[1] for end in fixed):
            raise ValueError(
                f"the limits {fixed} are crossed, or outside {type(self).__name__}'s {list(self.storable)}"
            )
        self.acc32 = integers.I32 if acc32 is True else acc32 or None
        code = {1: "b", 2: "h", 4: "i", 8: "q"}[self.size]
        self.struct_code = code if self.is_signed else code.upper()
        self._layout = struct.Struct("<" + self.struct_code)

    def allowed(self, node: Context) -> Span:
        """The ends are crossed if nothing is."""
        return max(amount_in(self.least, node), self.storable[0]), min(amount_in(self.most, node), self.storable[1])

    def check(self, payload: Payload, name: str, values: Sequence[int], node: Context) -> None:
        least, most = self.allowed(node)
        for value in set(values) if self.one_of else integers.hull(values):
            payload.expect(name.replace("_", "-"), value, self.one_of or range(least, most + 1))

    def read(self, payload: Payload, name: str, node: Context) -> int:
        values = payload.fields(self._layout)
        self.check(payload, name, values, node)
        return values[0]

    def write(self, value: int) -> bytes:
        return self._layout.pack(value)


class U8(Integer):
    size = 1


class U16(Integer):
    size = 2


class U32(Integer):
    size = 4


class U64(Integer):
    size = 8


class I8(Integer):
    size, is_signed = 1, True


class I16(Integer):
    size, is_signed = 2, True


class I32(Integer):
    size, is_signed = 4, True


class I64(Integer):
    size, is_signed = 8, True


class Rounding(U8):
    """A rounding mode: 0 floor, 1 ties up, 2 ties to even."""

    def __init__(self) -> None:
        super().__init__(most=2)


class Width(U8):
    """The bytes in each entry of a later array. The field holds None when they are the fewest that will do."""

    def __init__(self, *choices: int) -> None:
        if not choices or not set(choices) <= {1, 2, 4, 8}:
            raise ValueError("the widths to choose from are among 1, 2, 4 and 8")
        super().__init__(one_of=choices)
        self.choices = tuple(sorted(choices))


class Zeros(FieldType):
    """Reserved bytes."""

    def __init__(self, count: int) -> None:
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"Zeros takes a number of bytes, not {count!r}")
        self.count = count

    def read(self, payload: Payload, name: str, node: Context) -> None:
        payload.expect_zero(*payload.octets(self.count))

    def write(self, value: None) -> bytes:
        return bytes(self.count)


class ArrayOf(FieldType):
    """`count` entries of one integer type. In place of the type, the name of a Width gives signed entries."""

    def __init__(self, entry: Integer | str, *, count: Amount) -> None:
        if not isinstance(entry, Integer | str):
            raise TypeError(f"an array's entries have a type such as I16(), not {entry!r}")
        _check_amounts(count)
        self.width_field = entry if isinstance(entry, str) else None
        self.entry = I64() if isinstance(entry, str) else entry
        self.count = count
        self.ends_the_payload = False

    def sized_by(self, width: Width) -> None:
        self.widths = width.choices
        self.entry = {1: I8, 2: I16, 4: I32, 8: I64}[width.choices[-1]]()

    def read(self, payload: Payload, name: str, node: Context) -> tuple[int, ...]:
        if (count := amount_in(self.count, node)) < 0:
            raise ValueError(f"{name} would have {count} entries")
        size = getattr(node, self.width_field) if self.width_field else self.entry.size
        if self.ends_the_payload:
            payload.expect_rest(count, size, "entries")
        if self.width_field:
            values = payload.signed(count, size)
            if size == narrowest(values, self.widths):
                setattr(node, self.width_field, None)
            return values
        values = payload.array(count, size, self.entry.struct_code)
        if values:
            self.entry.check(payload, name, values, node)
        return values

    def write(self, value: Sequence[int], width: int | None = None) -> bytes:
        return pack_signed(value, width) if width else struct.pack(f"<{len(value)}{self.entry.struct_code}", *value)


class Block(FieldType):
    """The requantisation block, for as many channels as the result has unless `channels` says otherwise."""

    def __init__(self, *, channels: Amount = lambda node: node.result_channels) -> None:
        _check_amounts(channels)
        self.channels = channels

    def read(self, payload: Payload, name: str, node: Context) -> Requant:
        return Requant.parse(payload, amount_in(self.channels, node))

    def write(self, value: Requant) -> bytes:
        return value.encode()
