"""What an operator is. Its author declares the fields and writes the hooks, and the rest follows from those."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from msgspec import Struct

from .arrays import SMALL, Array, preview
from .authoring import Unmet, exact_span, need, watching_divisions
from .blame import blame, place_of, place_of_caller
from .errors import Refusal, SpecError
from .field_types import ArrayOf, Block, Context, Integer, Rounding, Width
from .integers import ROUNDING_NAMES, Shape, Span, hull, within
from .payloads import Field, declared_fields, field_bytes, read_fields
from .requant import BLOCK_RESULT, Requant
from .stages import BOUNDING, MACHINE_WORD, RESULT, Source, Stages
from .wire import Payload

HOOKS = "bounds", "at", "evaluate", "result_channels", "result_extent", "terms", "describe", "explain"
EXTRA_ARGUMENTS = "channel", "scalars"
_MOST_EXPLAINED = 6


class Operator(Struct, frozen=True, gc=False):
    """A subclass writes `bounds`, and `at` or `evaluate`. The defaults keep the shape and the channel count."""

    code: ClassVar[int]
    name: ClassVar[str]
    # The axis of the sources from which the result's height comes, and that of its width.
    axes: ClassVar[tuple[int, int]] = 0, 1

    if TYPE_CHECKING:
        # bounds(*sources) gives the result's interval from a Source for each source.
        bounds: ClassVar[Callable[..., Any]]
        # at(*values) gives one element, and evaluate(*arrays) all of them. Each may also take EXTRA_ARGUMENTS.
        at: ClassVar[Callable[..., Any]]
        evaluate: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls) -> None:
        # A spec's text may not be on this disk, so a class's line is noted now.
        cls.__place__ = place_of_caller()  # type: ignore[attr-defined]

    def result_channels(self, *channels: int) -> int:
        if len(channels) > 1:
            need(len(set(channels)) == 1, "its sources differ in their channels")
        return channels[0]

    def result_extent(self, axis: int, *extents: int) -> int:
        """The result's height (axis 0) or width (axis 1). Less than 1 does not fit."""
        need(len(set(extents)) == 1, "its sources differ")
        return extents[0]

    def terms(self) -> int:
        """Multiply-adds for each result element, which the limits on work go by."""
        return 1

    def describe(self) -> list[str]:
        numbers, lines, blocks = [], [], self.blocks()
        for name, type_ in self.fields():
            value = getattr(self, name, None)
            if isinstance(type_, Block):
                lines += [f"{name}: {line}" if len(blocks) > 1 else line for line in blocks[name].describe()]
            elif isinstance(type_, ArrayOf):
                width = type_.width_field and getattr(self, type_.width_field)
                lines.append(f"{name} {preview(getattr(self, name))}" + (f", stored in {width} bytes" if width else ""))
            elif isinstance(type_, Integer) and not isinstance(type_, Width):
                is_a_mode = isinstance(type_, Rounding) and value in range(len(ROUNDING_NAMES))
                numbers.append(f"{name} {ROUNDING_NAMES[value or 0] if is_a_mode else value}")
        return [", ".join(numbers), *lines] if numbers else lines

    def explain(self, sources: Sequence[Array], position: Shape, scalars: Sequence[int]) -> list[str]:
        """The arithmetic behind the result's element at (channel, row, column)."""
        if not hasattr(self, "at"):
            value = np.array(self.whole_result(sources, scalars), object)[position]
            return [
                f"y = {self.name}({', '.join(preview(source.ravel().tolist()) for source in sources)})[...] = {value}"
            ]
        values = [int(source[position]) for source in sources]
        with watching_divisions() as divisions:
            value = self.at_for(position[0], scalars)(*values)
        lines = [f"x = {', '.join(map(str, values))}"]
        for one in divisions[:_MOST_EXPLAINED]:
            tie = ", a tie" if one.is_tie else ""
            quotient, remainder = divmod(one.dividend, one.divisor)
            parts = f"{quotient} + {remainder} / {one.divisor}{tie}"
            lines.append(f"rounds {one.dividend} / {one.divisor} = {parts} ({ROUNDING_NAMES[one.mode]})")
        return [*lines, f"y = {value}"]

    # What follows is for whgfuzz to call, and not for an author to write.

    @classmethod
    def fields(cls) -> tuple[Field, ...]:
        return declared_fields(cls)

    @classmethod
    def parse(cls, payload: Payload, node: Context) -> Self:
        try:
            return cls(**read_fields(cls.fields(), payload, node))
        except Refusal:
            raise
        except Unmet as unmet:
            raise payload.refusal("operator-needs", unmet.reason) from None
        except Exception as error:
            raise blame(error, place_of(cls), f"a field of {cls.name}") from error

    def encode(self) -> bytes:
        return b"".join(field_bytes(self.fields(), self))

    def blocks(self) -> dict[str, Requant]:
        return {name: getattr(self, name) for name in _block_names(type(self))}

    def acc32_misses(self) -> list[str]:
        """The parameters that keep this node out of acc32."""
        misses = [miss for block in self.blocks().values() for miss in block.acc32_misses()]
        for name, limit in _acc32_limits(type(self)):
            value = getattr(self, name)
            if value != () and not within(hull(value) if isinstance(value, tuple) else (value, value), limit):
                misses.append(name)
        return misses

    def count_from(self, hook: str, *arguments: int) -> int:
        """What `result_channels`, `result_extent` or `terms` gives. Raises Unmet."""
        try:
            count = getattr(self, hook)(*arguments)
            if not isinstance(count, int):
                raise TypeError(f"it must return an integer, not {count!r}")
            return count
        except Unmet:
            raise
        except Exception as error:
            raise self._blame(error, hook, f"of {', '.join(map(str, arguments))}") from error

    def stages(self, spans: Sequence[Span], channels: Sequence[int]) -> Stages:
        stages = Stages()
        stages.limits = {}
        token = BOUNDING.set((self, stages))
        try:
            result = exact_span(self.bounds(*map(Source, spans, channels)))
        except Unmet as unmet:
            stages.unmet = unmet.reason
            return stages
        except Exception as error:
            raise self._blame(error, "bounds", f"of {[list(span) for span in spans]}") from error
        finally:
            BOUNDING.reset(token)
        if stages.get(BLOCK_RESULT) == result:
            del stages[BLOCK_RESULT], stages.limits[BLOCK_RESULT]
        stages[RESULT], stages.limits[RESULT] = result, MACHINE_WORD
        return stages

    def run(self, sources: Sequence[Array], spans: Sequence[Span], stages: Stages, scalars: Sequence[int]) -> Array:
        """`spans` hold the sources' values, and `stages` are bounds that the load has accepted. Raises Unmet."""
        hook = "at" if hasattr(self, "at") else "evaluate"
        try:
            shape = self.result_shape([source.shape for source in sources])
            if hook == "at":
                return self._run_at(sources, shape, stages[RESULT], scalars)
            result = self.whole_result(sources, scalars)
            if result is None:
                raise TypeError("it returned nothing")
            if isinstance(result, np.ndarray) and result.dtype != object:
                raise TypeError(f"it gave an array of {result.dtype}, which may wrap or round; use dtype=object")
            result = np.asarray(result, object)
            if result.shape != shape:
                raise ValueError(
                    f"it gave the shape {result.shape}; result_channels, result_extent and axes say {shape}"
                )
            return _within_bounds(result.ravel().tolist(), stages[RESULT]).reshape(shape)
        except (Unmet, SpecError):
            raise
        except Exception as error:
            given = ", ".join(preview(source.ravel().tolist(), 8) for source in sources)
            raise self._blame(error, hook, f"of {given}" + (f", scalars {list(scalars)}" if scalars else "")) from error

    def result_shape(self, shapes: Sequence[Sequence[int]]) -> Shape:
        """Raises Unmet."""
        if len(shapes) == 1 and keeps_its_shape(type(self)):
            channels, height, width = shapes[0]
            return channels, height, width
        channels_of_each, *extents = zip(*shapes)
        height = self.count_from("result_extent", 0, *extents[self.axes[0]])
        width = self.count_from("result_extent", 1, *extents[self.axes[1]])
        return self.count_from("result_channels", *channels_of_each), height, width

    @classmethod
    def takes(cls, argument: str) -> bool:
        """Whether its arithmetic asks for one of EXTRA_ARGUMENTS."""
        return argument in _extra_arguments(cls)

    def whole_result(self, sources: Sequence[Array], scalars: Sequence[int]) -> Any:
        """`evaluate`, with nothing checked."""
        extra = {"scalars": scalars} if self.takes("scalars") else {}
        return self.evaluate(*[source.astype(object) for source in sources], **extra)

    def at_for(self, channel: int, scalars: Sequence[int]) -> Callable[..., Any]:
        """`at` as a function of the values alone, with nothing checked."""
        given = {"channel": channel, "scalars": scalars}
        extra = {name: given[name] for name in _extra_arguments(type(self))}
        return partial(self.at, **extra) if extra else self.at

    def _run_at(self, sources: Sequence[Array], shape: Shape, span: Span, scalars: Sequence[int]) -> Array:
        if any(source.shape != shape for source in sources):
            raise TypeError("an operator that changes the shape or the channels needs evaluate(), not at()")
        if self.takes("channel"):
            planes = zip(*[source.reshape(len(source), -1).tolist() for source in sources])
            values = [y for at, rows in enumerate(planes) for y in map(self.at_for(at, scalars), *rows)]
        elif len(sources) > 1 or sources[0].size < SMALL:
            values = list(map(self.at_for(0, scalars), *[source.ravel().tolist() for source in sources]))
        else:
            distinct, positions = np.unique(sources[0], return_inverse=True)
            results = _within_bounds(list(map(self.at_for(0, scalars), distinct.tolist())), span)
            return results[positions].reshape(shape)
        return _within_bounds(values, span).reshape(shape)

    def _blame(self, error: Exception, hook: str, given: str) -> SpecError:
        function = getattr(type(self), hook)
        place = place_of(type(self) if function is getattr(Operator, hook, None) else function)
        fields = "; ".join(Operator.describe(self))
        return blame(error, place, f"{self.name}.{hook} {given}" + (f", with {fields}" if fields else ""))


def _within_bounds(values: list[Any], span: Span) -> Array:
    if not set(map(type, values)) <= {int, bool}:
        stray = next(value for value in values if type(value) not in (int, bool))
        raise TypeError(f"it gave {stray!r}, a {type(stray).__name__}; only Python's own integers are exact")
    for value in hull(values):
        if not span[0] <= value <= span[1]:
            raise ValueError(f"it gave {value}, outside the {list(span)} that bounds() gives")
    return np.array(values, np.int64)


@cache
def keeps_its_shape(kind: type[Operator]) -> bool:
    """It leaves the shape hooks as they are, so one source's shape is the result's."""
    defaults = Operator.result_channels, Operator.result_extent, Operator.axes
    return (kind.result_channels, kind.result_extent, kind.axes) == defaults


@cache
def _block_names(kind: Any) -> tuple[str, ...]:
    return tuple(name for name, type_ in kind.fields() if isinstance(type_, Block))


@cache
def _acc32_limits(kind: Any) -> list[tuple[str, Span]]:
    entries = [(name, type_.entry if isinstance(type_, ArrayOf) else type_) for name, type_ in kind.fields()]
    return [(name, type_.acc32) for name, type_ in entries if isinstance(type_, Integer) and type_.acc32]


@cache
def _extra_arguments(kind: Any) -> tuple[str, ...]:
    arithmetic = getattr(kind, "at", None) or getattr(kind, "evaluate", None)
    return tuple(name for name in EXTRA_ARGUMENTS if arithmetic and name in inspect.signature(arithmetic).parameters)
