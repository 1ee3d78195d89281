"""Graph optimisations that change the answer."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from whgfuzz_oracle.values import Decode, Tensor

from .integers import within
from .model import CLAMP, UNCHECKED, Conv, Elu, Graph, L2Norm, Lut, Node, Port, Requant, Rq, Scaling, Shape, Sigmoid
from .operators import Plane
from .registry import SCALING, Kind
from .runtime import Runtime

fault = Kind("fusion")


def _producer(graph: Graph, tensor: int) -> Node | None:
    return next((node for node in graph.nodes if node.result == tensor), None)


def _readers(graph: Graph, tensor: int) -> list[Node]:
    return [node for node in graph.nodes if node.source == tensor]


def _fusible_producer(graph: Graph, node: Node, check: int = UNCHECKED) -> Node | None:
    """The node before this one, if nothing else sees the tensor between them and it has this check."""
    tensor = node.source
    if graph.slots[tensor].check != check or tensor in graph.outputs or len(_readers(graph, tensor)) > 1:
        return None
    return _producer(graph, tensor)


def _earlier_siblings(graph: Graph, node: Node) -> list[Node]:
    siblings = _readers(graph, node.source)
    return siblings[: [sibling.result for sibling in siblings].index(node.result)]


def _only_shifts(requant: Requant) -> bool:
    return not requant.multipliers and not requant.biases and len(requant.shifts) == 1


@fault("conv-rq-rounds-once", "a conv and the rq after it merged into one rounding", "rq")
class ConvRqRoundsOnce(Runtime):
    def evaluate(self, node: Node, source: Tensor, shape: Shape) -> Sequence[int]:
        if not (isinstance(node, Rq) and isinstance(conv := _fusible_producer(self.graph, node), Conv)):
            return super().evaluate(node, source, shape)
        values: list[int] = []
        for channel, sums in enumerate(self.accumulate(conv, self.values[conv.source], shape)):
            first, second = self.channel_scale(conv, channel), self.channel_scale(node, channel)
            offset = first.post + second.pre << first.shift
            unrounded = [(total + first.pre) * first.multiplier + offset for total in sums]
            values += self.requantise(node, replace(second, pre=0, shift=first.shift + second.shift), unrounded)
        return values


@fault("conv-rq-drops-inner-check", "the check between a conv and an rq lost when they are fused", "rq")
class ConvRqDropsInnerCheck(Runtime):
    def apply_check(self, tensor: int, data: Sequence[int]) -> Sequence[int]:
        graph = self.graph
        for reader in _readers(graph, tensor)[:1]:
            if isinstance(reader, Rq) and isinstance(_fusible_producer(graph, reader, graph.slots[tensor].check), Conv):
                return data
        return super().apply_check(tensor, data)


@fault("bias-folded-into-padding", "an rq's bias folded into the next conv, where it reaches the padding", "rq")
class BiasFoldedIntoPadding(Runtime):
    def plane(self, conv: Conv, source: Tensor, channel: int) -> Plane:
        plane = super().plane(conv, source, channel)
        if not isinstance(before := _fusible_producer(self.graph, conv), Rq):
            return plane
        (zero,) = self.requantise(before, self.channel_scale(before, channel), [0])
        return [(*row[:-1], zero) for row in plane[:-1]] + [(zero,) * len(plane[-1])]


@fault("shift-folded-into-in-frac", "an rq's shift folded into the next in_frac, skipping its rounding", "sigmoid")
class ShiftFoldedIntoInFrac(Runtime):
    def evaluate(self, node: Node, source: Tensor, shape: Shape) -> Sequence[int]:
        if isinstance(node, Sigmoid):
            before = _fusible_producer(self.graph, node)
            if isinstance(before, Rq) and _only_shifts(before.requant):
                node = replace(node, in_frac=node.in_frac + before.requant.shifts[0])
                source = self.values[before.source]
        return super().evaluate(node, source, shape)


@fault("repeated-l2norm-dropped", "an l2norm after another of the same precision dropped as redundant", "l2norm")
class RepeatedL2NormDropped(Runtime):
    def l2norm(self, node: L2Norm, source: Tensor) -> list[int]:
        before = _fusible_producer(self.graph, node)
        if isinstance(before, L2Norm) and before.out_frac == node.out_frac:
            return list(source.data)
        return super().l2norm(node, source)


@fault("identity-rq-loses-check", "an rq that changes nothing removed together with its check", "rq")
class IdentityRqLosesCheck(Runtime):
    def apply_check(self, tensor: int, data: Sequence[int]) -> Sequence[int]:
        node = _producer(self.graph, tensor)
        if isinstance(node, Rq) and _only_shifts(node.requant) and node.requant.shifts == (0,):
            return data
        return super().apply_check(tensor, data)


@fault("clamp-fused-as-relu", "a conv's clamp from 0 fused as a ReLU, without its upper end", "conv")
class ClampFusedAsRelu(Runtime):
    def apply_check(self, tensor: int, data: Sequence[int]) -> Sequence[int]:
        slot = self.graph.slots[tensor]
        if slot.check == CLAMP and slot.lo == 0 and isinstance(_producer(self.graph, tensor), Conv):
            return [max(value, 0) for value in data]
        return super().apply_check(tensor, data)


@fault("check-elided-off-by-one", "a check removed as needless although values can pass its top by one")
class CheckElidedOffByOne(Runtime):
    def apply_check(self, tensor: int, data: Sequence[int]) -> Sequence[int]:
        slot, produced = self.graph.slots[tensor], self.graph.before_check.get(tensor)
        if produced and within(produced, (slot.lo, slot.hi + 1)):
            return data
        return super().apply_check(tensor, data)


@fault("dead-nodes-removed", "nodes that no output needs skipped, and their requires with them")
class DeadNodesRemoved(Runtime):
    def schedule(self) -> Sequence[Node]:
        nodes, needed = super().schedule(), set(self.graph.outputs)
        for node in reversed(nodes):
            if node.result in needed:
                needed.add(node.source)
        return [node for node in nodes if node.result in needed]


@fault("unread-input-unchecked", "no check on an input that no node reads")
class UnreadInputUnchecked(Runtime):
    def apply_check(self, tensor: int, data: Sequence[int]) -> Sequence[int]:
        if tensor not in self.graph.before_check and not _readers(self.graph, tensor):
            return data
        return super().apply_check(tensor, data)


@fault("in-place-despite-fan-out", "an rq run in place on a tensor that a later node still reads", "rq")
class InPlaceDespiteFanOut(Runtime):
    def run_node(self, node: Node) -> None:
        super().run_node(node)
        if isinstance(node, Rq) and node.source not in self.graph.outputs:
            self.values[node.source] = self.values[node.result]


@fault("in-place-over-output", "an activation run in place on a tensor that is an output", "lut16", "sigmoid", "elu")
class InPlaceOverOutput(Runtime):
    def run_node(self, node: Node) -> None:
        super().run_node(node)
        if isinstance(node, Lut | Sigmoid | Elu) and _readers(self.graph, node.source)[-1].result == node.result:
            self.values[node.source] = self.values[node.result]


@fault("cse-ignores-rounding-mode", "two nodes merged although their rounding modes differ", *SCALING)
class CseIgnoresRoundingMode(Runtime):
    def evaluate(self, node: Node, source: Tensor, shape: Shape) -> Sequence[int]:
        if isinstance(node, Scaling):
            for twin in _earlier_siblings(self.graph, node):
                if isinstance(twin, Scaling):
                    alike = replace(node, requant=replace(node.requant, mode=twin.requant.mode))
                    if replace(alike, result=twin.result) == twin:
                        return super().evaluate(alike, source, shape)
        return super().evaluate(node, source, shape)


@fault("cse-ignores-check", "two equal nodes merged although their results' checks differ")
class CseIgnoresCheck(Runtime):
    def run_node(self, node: Node) -> None:
        for twin in _earlier_siblings(self.graph, node):
            if replace(node, result=twin.result) == twin and twin.result in self.values:
                self.values[node.result] = self.values[twin.result]
                return
        super().run_node(node)


@fault("tables-shared-by-size", "all of a graph's tables of one size taken to be the first of them", "lut16")
class TablesSharedBySize(Runtime):
    def evaluate(self, node: Node, source: Tensor, shape: Shape) -> Sequence[int]:
        if isinstance(node, Lut):
            first = next(other for other in self.graph.nodes if isinstance(other, Lut) and other.step == node.step)
            node = replace(node, table=first.table)
        return super().evaluate(node, source, shape)


@fault("outputs-in-tensor-order", "outputs returned in the order of their tensor ids")
class OutputsInTensorOrder(Runtime):
    def collect(self) -> tuple[Tensor, ...]:
        by_id = sorted(zip(self.graph.outputs, super().collect()), key=lambda pair: pair[0])
        return tuple(tensor for _, tensor in by_id)


@fault("inputs-in-tensor-order", "inputs bound in the order of their tensor ids")
class InputsInTensorOrder(Runtime):
    def pair_inputs(self, decode: Decode) -> list[tuple[Port, Tensor]]:
        pairs = super().pair_inputs(decode)
        ports = sorted((port for port, _ in pairs), key=lambda port: port.tensor)
        return [(port, tensor) for port, (_, tensor) in zip(ports, pairs)]
