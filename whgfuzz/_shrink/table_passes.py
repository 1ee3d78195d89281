"""The pass that shortens a lut16's table."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.integers import Span, clip, hull
from whgfuzz_oracle.ops.lut16 import Lut16
from whgfuzz_strategies.rewriting import Editor, rewrite

from .fold_passes import with_mapped_input, with_op
from .subject import Subject, descent


def _one_segment(op: Lut16, index: int) -> tuple[Lut16, Callable[[int], int]]:
    """A table of that segment alone, and the map that stretches inputs over it."""
    start = (index << op.step) - 32768
    domain: Span = (-40000, 40000)
    table = replace(op, step=16, table=op.table[index : index + 2])
    return table, lambda x: clip((x - start << 16 - op.step) - 32768, domain)


def _coarser(op: Lut16, bits: int) -> Lut16:
    return replace(op, step=op.step + bits, table=op.table[:: 1 << bits])


@rewrite("lut16")
def coarsen_the_table(subject: Subject, node: Node) -> Iterator[Editor]:
    op, values = node.op, subject.computed()
    assert isinstance(op, Lut16)
    if op.step < 16:
        if values:
            index = min(op.locate(int(values[0][node.source].flat[0]))[0], len(op.table) - 2)
            yield from with_mapped_input(subject, node, *_one_segment(op, index))
        lo, hi = hull(op.table)
        for table in (lo, hi), (hi, lo), op.table[-2:], op.table[:2], (lo, hi, lo), (hi, lo, hi):
            yield with_op(subject, node, replace(op, step=18 - len(table), table=table))
        for bits in 16 - op.step, *descent(16 - op.step):
            yield with_op(subject, node, _coarser(op, bits))
            # A failure may need two tables to stay of one size.
            editor = Editor(subject)
            for other in subject.graph.nodes:
                if isinstance(other.op, Lut16) and other.op.step == op.step:
                    editor.set_op(other.result, _coarser(other.op, bits))
            yield editor
