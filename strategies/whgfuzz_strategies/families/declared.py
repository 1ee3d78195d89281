"""Declared extents, carried through the nodes at load."""

from __future__ import annotations

from collections.abc import Iterator

from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.values import Case

from ..choices import Choices
from .family import Family
from .parts import ALL, along, case_of, noise, one_node, plain_draft, small_op, window, with_declared

DECLARED = Family("declared", "Catches a load that does not carry declared extents to every kernel.", load_file=True)

_SMALL = (-9, 9)


@DECLARED.over(["conv"], ("both", "h", "w", "only h", "only w"), ((5, 1, 0), (5, 1, 1), (5, 3, 0), (4, 2, 0)))
def declared_too_small(c: Choices, name: str, axes: str, geometry: tuple[int, int, int]) -> Iterator[Case]:
    kernel, stride, pad = geometry
    conv = window(c, (kernel, kernel), (stride, stride), (pad, pad))
    least = kernel - 2 * pad
    other = 0 if axes.startswith("only") else 8
    for extent in least, least - 1:
        declared = (extent, extent) if axes == "both" else along(axes.endswith("w"), extent, other)
        yield case_of(one_node(conv, 1, _SMALL, declared=declared), noise(c, (1, least, least)))


@DECLARED.over(ALL, (0, 1), ["chain"])
@DECLARED.over(ALL[:2], (0, 1), ("unneeded", "second input"))
def declared_through_a_node(c: Choices, name: str, axis: int, wiring: str) -> Iterator[Case]:
    first = window(c, (2, 2), stride=(2, 2), pad=(1, 1)) if name == "conv" else None
    for fits in True, False:
        # After the strided conv, 4 gives 3 and 3 gives 2.
        extent = (3 if first is None else 4) - (not fits)
        draft = plain_draft(c, name, shape=(1, 4, 4))
        source = draft.add_input((1, 4, 4), Require(*_SMALL)) if wiring == "second input" else 0
        inner = draft.add(first or small_op(draft, name, source), source)
        last = draft.add(window(c, along(axis, 3, 1)), inner)
        graph = with_declared(draft.builder.finish(inner if wiring == "unneeded" else last), *along(axis, extent, 4))
        yield case_of(graph)
        if not fits and wiring != "second input":
            # Undeclared, the same shape is refused at the decode.
            shapes = along(axis, extent, 2), along(axis, extent + 1, 2)
            yield case_of(with_declared(graph, 0, 0), *[noise(c, (1, *shape)) for shape in shapes])
