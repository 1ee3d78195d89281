"""Wrong shapes, wrong tap positions, and shape checks that are too lax or too strict."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.values import Decode, Tensor

from .crashes import overread
from .integers import wrap
from .model import Axis, Conv, Node, Port, Shape
from .operators import Plane
from .registry import Kind
from .runtime import Runtime

fault = Kind("geometry")


@fault("strides-swapped", "each stride applied to the other axis", "conv")
class StridesSwapped(Runtime):
    def accumulate(self, conv: Conv, source: Tensor, shape: Shape) -> list[list[int]]:
        rows, columns = replace(conv.rows, stride=conv.columns.stride), replace(conv.columns, stride=conv.rows.stride)
        return super().accumulate(replace(conv, rows=rows, columns=columns), source, shape)


@fault("pads-swapped", "each padding applied to the other axis", "conv")
class PadsSwapped(Runtime):
    def accumulate(self, conv: Conv, source: Tensor, shape: Shape) -> list[list[int]]:
        rows, columns = replace(conv.rows, pad=conv.columns.pad), replace(conv.columns, pad=conv.rows.pad)
        return super().accumulate(replace(conv, rows=rows, columns=columns), source, shape)


@fault("single-column-keeps-width-stride", "a one-column input run as a row, but with the width's stride", "conv")
class SingleColumnKeepsWidthStride(Runtime):
    def accumulate(self, conv: Conv, source: Tensor, shape: Shape) -> list[list[int]]:
        if source.shape[2] == shape[2] == conv.columns.kernel == 1:
            conv = replace(conv, rows=replace(conv.rows, stride=conv.columns.stride))
        return super().accumulate(conv, source, shape)


@fault("kernel-flipped", "a true convolution, with the kernel mirrored", "conv")
class KernelFlipped(Runtime):
    def filters(self, conv: Conv, group: int) -> Sequence[Sequence[int]]:
        area = conv.area
        return [
            [weight for start in range(0, len(weights), area) for weight in weights[start : start + area][::-1]]
            for weights in super().filters(conv, group)
        ]


@fault("side-padding-reads-next-row", "side padding that holds the first value of the next row", "conv")
class SidePaddingReadsNextRow(Runtime):
    def plane(self, conv: Conv, source: Tensor, channel: int) -> Plane:
        plane = super().plane(conv, source, channel)
        return [row[:-1] + below[:1] for row, below in pairwise(plane)] + plane[-1:]


@fault("padding-capped-by-kernel", "leading padding capped at one less than the kernel", "conv")
class PaddingCappedByKernel(Runtime):
    def window_start(self, axis: Axis, index: int) -> int:
        return super().window_start(replace(axis, pad=min(axis.pad, axis.kernel - 1)), index)


@fault("window-start-wraps-16", "a window's position computed in 16 bits", "conv")
class WindowStartWraps16(Runtime):
    def window_start(self, axis: Axis, index: int) -> int:
        return wrap(super().window_start(axis, index), 16)


@fault("misfit-truncates-to-one", "a kernel that overhangs by less than its stride run anyway, overreading", "conv")
class MisfitTruncatesToOne(Runtime):
    def result_shape(self, node: Node, source: Shape) -> Shape:
        if isinstance(node, Conv):
            axes = node.rows, node.columns
            overhangs = [axis.kernel - extent - 2 * axis.pad for axis, extent in zip(axes, source[1:])]
            # C's division rounds a small negative numerator to 0, which leaves one output.
            if max(overhangs) > 0 and all(overhang < axis.stride for overhang, axis in zip(overhangs, axes)):
                raise overread("conv_window", "ops/conv.c:204")
        return super().result_shape(node, source)


@fault("exact-fit-refused", "a refusal when the kernel exactly fills a padded axis", "conv")
class ExactFitRefused(Runtime):
    def kernel_fits(self, axis: Axis, extent: int) -> bool:
        return super().kernel_fits(axis, extent - 1 if axis.pad else extent)


@fault("output-extent-rounds-up", "an extra output for a last window that is incomplete", "conv")
class OutputExtentRoundsUp(Runtime):
    def output_extent(self, axis: Axis, extent: int) -> int:
        return super().output_extent(axis, extent + axis.stride - 1)


@fault("padded-extent-wraps-32", "the padded extent computed in 32 bits", "conv")
class PaddedExtentWraps32(Runtime):
    def output_extent(self, axis: Axis, extent: int) -> int:
        return super().output_extent(replace(axis, pad=0), axis.kernel + (extent + 2 * axis.pad - axis.kernel) % 2**32)


@fault("lone-extent-ignored", "kernels fitted at load only when both extents are declared", "conv")
class LoneExtentIgnored(Runtime):
    def declared_extents(self, port: Port) -> tuple[int, int]:
        return super().declared_extents(port) if port.max_h and port.max_w else (0, 0)


@fault("extents-not-carried", "every kernel fitted at load against the graph input's extents", "conv")
class ExtentsNotCarried(Runtime):
    def carry_extent(self, axis: Axis, declared: int) -> int:
        super().carry_extent(axis, declared)
        return declared


@fault("padding-declares-extent", "an undeclared extent carried through padding as if it were 0", "conv")
class PaddingDeclaresExtent(Runtime):
    def carry_extent(self, axis: Axis, declared: int) -> int:
        if declared == 0 and self.kernel_fits(axis, 0):
            return self.output_extent(axis, 0)
        return super().carry_extent(axis, declared)


@fault("declared-extent-exact", "a declared extent taken as the only one allowed")
class DeclaredExtentExact(Runtime):
    def extent_allowed(self, extent: int, declared: int) -> bool:
        return super().extent_allowed(extent, declared) and extent >= declared


@fault("declared-width-unchecked", "inputs wider than declared let through")
class DeclaredWidthUnchecked(Runtime):
    def check_input_shape(self, port: Port, shape: Shape) -> None:
        super().check_input_shape(replace(port, max_w=0), shape)


@fault("empty-input-accepted", "an extent of 0 let through")
class EmptyInputAccepted(Runtime):
    def extent_allowed(self, extent: int, declared: int) -> bool:
        return extent == 0 or super().extent_allowed(extent, declared)


@fault("batch-axis-accepted", "a fourth, leading axis of size 1 silently dropped")
class BatchAxisAccepted(Runtime):
    def pair_inputs(self, decode: Decode) -> list[tuple[Port, Tensor]]:
        return [
            (port, Tensor(tensor.shape[1:], tensor.data) if len(tensor.shape) == 4 and tensor.shape[0] == 1 else tensor)
            for port, tensor in super().pair_inputs(decode)
        ]


@fault("scalars-ignored", "unexpected scalars ignored")
class ScalarsIgnored(Runtime):
    def check_arguments(self, decode: Decode) -> None:
        super().check_arguments(Decode(decode.inputs))


@fault("max-elements-exclusive", "a refusal for a tensor of exactly max_elements")
class MaxElementsExclusive(Runtime):
    def check_size(self, tensor: int, shape: Shape) -> None:
        super().check_size(tensor, (prod(shape) + 1,))


@fault("max-elements-skips-inner", "max_elements tested on inputs and outputs only", "conv")
class MaxElementsSkipsInner(Runtime):
    def check_size(self, tensor: int, shape: Shape) -> None:
        if tensor in self.graph.outputs or tensor not in self.graph.before_check:
            super().check_size(tensor, shape)


@fault("element-count-wraps-32", "a tensor's element count multiplied out in 32 bits", "conv")
class ElementCountWraps32(Runtime):
    def check_size(self, tensor: int, shape: Shape) -> None:
        super().check_size(tensor, (prod(shape) % 2**32,))


@fault("values-checked-before-shapes", "an input's require tested before the shapes are settled")
class ValuesCheckedBeforeShapes(Runtime):
    def check_arguments(self, decode: Decode) -> None:
        super().check_arguments(decode)
        for port, tensor in self.pair_inputs(decode):
            self.apply_check(port.tensor, tensor.data)
