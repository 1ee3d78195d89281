"""Fields misread, and malformed graphs let through."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from whgfuzz_oracle.built_in import OPERATOR_NAMES

from .crashes import division_by_zero, out_of_memory, overread, panic
from .integers import I32, TIES_EVEN, wrap
from .model import UNCHECKED, Axis, Conv, Elu, Graph, L2Norm, Node, Slot, insist
from .parser import Reader
from .registry import SCALING, Kind
from .runtime import Runtime

fault = Kind("parsing")


@fault("alpha-read-signed", "elu's alpha read as a signed number", "elu")
class AlphaReadSigned(Runtime):
    def read_elu(self, reader: Reader, source: int, result: int, channels: int) -> Elu:
        node = super().read_elu(reader, source, result, channels)
        return replace(node, alpha=wrap(node.alpha, 32))


@fault("eps-read-as-u32", "only the low half of l2norm's eps read", "l2norm")
class EpsReadAsU32(Runtime):
    def read_l2norm(self, reader: Reader, source: int, result: int, channels: int) -> L2Norm:
        node = super().read_l2norm(reader, source, result, channels)
        return replace(node, eps=node.eps % 2**32)


@fault("stride-read-signed", "a stride of 2^31 or more refused as negative", "conv")
class StrideReadSigned(Runtime):
    def check_axis(self, axis: Axis) -> None:
        insist(axis.stride <= I32[1])
        super().check_axis(axis)


@fault("channels-read-as-u16", "a channel count cut to 16 bits")
class ChannelsReadAsU16(Runtime):
    def read_slot(self, reader: Reader) -> Slot:
        slot = super().read_slot(reader)
        insist(slot.channels % 65536)
        return replace(slot, channels=slot.channels % 65536)


@fault("bias-zero-extended", "4-byte biases widened without their sign", *SCALING)
class BiasZeroExtended(Runtime):
    def read_biases(self, reader: Reader, count: int, width: int) -> tuple[int, ...]:
        biases = super().read_biases(reader, count, width)
        return tuple(bias % 2**32 for bias in biases) if width == 4 else biases


@fault("shift-top-bit-masked", "shifts above 127 masked to seven bits", *SCALING)
class ShiftTopBitMasked(Runtime):
    def read_shifts(self, reader: Reader, count: int) -> tuple[int, ...]:
        return super().read_shifts(Reader(bytes(shift & 127 for shift in reader.take(count))), count)


@fault("zero-groups-divides", "a division by a group count of 0", "conv")
class ZeroGroupsDivides(Runtime):
    def check_groups(self, groups: int, in_channels: int, out_channels: int) -> None:
        if groups == 0:
            raise division_by_zero("parse_conv", "load/conv.c:66")
        super().check_groups(groups, in_channels, out_channels)


@fault("groups-need-not-divide-outputs", "groups tested against the input channels only", "conv")
class GroupsNeedNotDivideOutputs(Runtime):
    def check_groups(self, groups: int, in_channels: int, out_channels: int) -> None:
        super().check_groups(groups, in_channels, groups)


@fault("payload-end-wraps-32", "a payload's end computed in 32 bits, so that a huge size passes")
class PayloadEndWraps32(Runtime):
    def read_payload(self, reader: Reader, size: int) -> Reader:
        if reader.offset + size >= 2**32:
            raise overread("copy_payload", "load/node.c:39")
        return super().read_payload(reader, size)


@fault("short-weights-overread", "weights read without asking whether the payload holds them all", "conv")
class ShortWeightsOverread(Runtime):
    def read_weights(self, reader: Reader, count: int, width: int) -> tuple[int, ...]:
        if count * width > reader.left:
            raise overread("unpack_weights", "load/weights.c:112")
        return super().read_weights(reader, count, width)


@fault("truncated-node-panics", "a panic when the graph ends inside a node's payload")
class TruncatedNodePanics(Runtime):
    def read_payload(self, reader: Reader, size: int) -> Reader:
        if size > reader.left:
            message = f"range end index {size} out of range for slice of length {reader.left}"
            raise panic(message, "load::split_payload", "load.rs:203")
        return super().read_payload(reader, size)


@fault("allocates-by-header-count", "tables allocated from the header's counts before the length is checked")
class AllocatesByHeaderCount(Runtime):
    def check_counts(self, reader: Reader, tensors: int, nodes: int, inputs: int, outputs: int) -> None:
        if max(tensors, nodes) >= 1 << 28:
            raise out_of_memory("allocate_tables", "load/header.c:81")
        super().check_counts(reader, tensors, nodes, inputs, outputs)


@fault("tensor-id-one-past-end", "a node allowed to name the tensor one past the last")
class TensorIdOnePastEnd(Runtime):
    def check_operands(self, source: int, result: int, tensors: int) -> None:
        super().check_operands(source, result, tensors + 1)


@fault("trailing-bytes-ignored", "bytes after the last node ignored")
class TrailingBytesIgnored(Runtime):
    def check_end_of_graph(self, reader: Reader) -> None:
        pass


@fault("payload-slack-ignored", "a payload allowed to be longer than its contents")
class PayloadSlackIgnored(Runtime):
    def check_end_of_payload(self, reader: Reader) -> None:
        pass


@fault("reserved-tail-unchecked", "only the first four bytes of a reserved field tested")
class ReservedTailUnchecked(Runtime):
    def check_reserved(self, reserved: bytes) -> None:
        super().check_reserved(reserved[:4])


@fault("rounding-mode-3-accepted", "a fourth rounding mode let through", *SCALING, "lut16")
class RoundingMode3Accepted(Runtime):
    def check_mode(self, mode: int) -> None:
        super().check_mode(TIES_EVEN if mode == 3 else mode)


@fault("absent-width-unchecked", "a byte width allowed for a multiplier or bias that is absent", *SCALING)
class AbsentWidthUnchecked(Runtime):
    def check_width(self, width: int, present: bool) -> None:
        super().check_width(width if present else 0, present)


@fault("sigmoid-out-frac-to-62", "sigmoid's out_frac allowed to go as high as its in_frac", "sigmoid")
class SigmoidOutFracTo62(Runtime):
    def check_fraction(self, bits: int, most: int) -> None:
        super().check_fraction(bits, 62)


@fault("idle-limits-unchecked", "lo and hi allowed on a tensor without a check")
class IdleLimitsUnchecked(Runtime):
    def check_slot(self, slot: Slot) -> None:
        super().check_slot(replace(slot, lo=0, hi=0) if slot.check == UNCHECKED else slot)


@fault("repeated-output-accepted", "one tensor allowed twice among the outputs")
class RepeatedOutputAccepted(Runtime):
    def check_outputs(self, ids: Sequence[int], tensors: int) -> None:
        super().check_outputs(list(set(ids)), tensors)


@fault("tensor-written-twice", "a tensor allowed to be defined more than once")
class TensorWrittenTwice(Runtime):
    def check_definitions(self, graph: Graph) -> None:
        defined = {port.tensor for port in graph.inputs} | {node.result for node in graph.nodes}
        insist(len(defined) == len(graph.slots))


@fault("elementwise-channels-unchecked", "a result's channel count verified for conv only", *OPERATOR_NAMES[1:])
class ElementwiseChannelsUnchecked(Runtime):
    def check_result_channels(self, node: Node, channels: int, slot: Slot) -> None:
        if isinstance(node, Conv):
            super().check_result_channels(node, channels, slot)
