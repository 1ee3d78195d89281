"""The interval of every tensor, and the profile that follows from them."""

from __future__ import annotations

from collections.abc import Sequence

from .integers import I32, I64, Interval, round_shift, saturate, span, within
from .model import (
    CLAMP,
    REQUIRE,
    UNCHECKED,
    Conv,
    Elu,
    L2Norm,
    Lut,
    Machine,
    Node,
    Rq,
    Scale,
    Scaling,
    Sigmoid,
    Slot,
    Stages,
    insist,
)


class Analysis(Machine):
    def bound_tensors(self) -> None:
        graph = self.graph
        for port in graph.inputs:
            graph.intervals[port.tensor] = self.checked_range(graph.slots[port.tensor], I64)
        for node in graph.nodes:
            produced = graph.before_check[node.result] = self.node_range(node, self.source_range(node))
            graph.intervals[node.result] = self.checked_range(graph.slots[node.result], produced)

    def checked_range(self, slot: Slot, produced: Interval) -> Interval:
        if slot.check == UNCHECKED:
            return produced
        narrow = self.clamped_range if slot.check == CLAMP else self.required_range
        return narrow(produced, (slot.lo, slot.hi))

    def clamped_range(self, produced: Interval, limits: Interval) -> Interval:
        return saturate(produced[0], limits), saturate(produced[1], limits)

    def required_range(self, produced: Interval, limits: Interval) -> Interval:
        lo, hi = max(produced[0], limits[0]), min(produced[1], limits[1])
        insist(lo <= hi)
        return lo, hi

    def node_range(self, node: Node, source: Interval) -> Interval:
        if isinstance(node, Conv):
            taps = self.tap_range(node, source)
            return self.scaling_range(node, [self.dot_range(weights, taps) for weights in node.filters])
        if isinstance(node, Rq):
            return self.scaling_range(node, [source] * node.requant.distinct_channels())
        if isinstance(node, Lut):
            return self.lut_range(node)
        if isinstance(node, Sigmoid):
            return self.sigmoid_range(node)
        if isinstance(node, Elu):
            return self.elu_range(node, source)
        assert isinstance(node, L2Norm)
        insist(self.squares_bound(node) < 1 << 127)
        return self.l2norm_range(node, source)

    def tap_range(self, conv: Conv, source: Interval) -> Interval:
        return span((*source, 0)) if conv.padded else source

    def dot_range(self, weights: Sequence[int], taps: Interval) -> Interval:
        positive = sum([weight for weight in weights if weight > 0])
        negative = sum(weights) - positive
        return positive * taps[0] + negative * taps[1], positive * taps[1] + negative * taps[0]

    def scaling_range(self, node: Scaling, accumulators: Sequence[Interval]) -> Interval:
        channels = self.graph.stages[node.result] = []
        for channel, (lo, hi) in enumerate(accumulators):
            scale = node.requant.of_channel(channel)
            biased = lo + scale.pre, hi + scale.pre
            scaled = self.scaled_range(biased, scale, node.requant.mode)
            stages = Stages((lo, hi), biased, scaled, (scaled[0] + scale.post, scaled[1] + scale.post))
            self.check_stages(stages)
            channels.append(stages)
        return self.hull([stages.result for stages in channels])

    def scaled_range(self, biased: Interval, scale: Scale, mode: int) -> Interval:
        return span([round_shift(end * scale.multiplier, scale.shift, mode) for end in biased])

    def check_stages(self, stages: Stages) -> None:
        insist(all(map(self.fits_i64, (stages.accumulator, stages.biased, stages.scaled, stages.result))))

    def hull(self, channels: Sequence[Interval]) -> Interval:
        return min(lo for lo, _ in channels), max(hi for _, hi in channels)

    def lut_range(self, lut: Lut) -> Interval:
        return span(lut.table)

    def sigmoid_range(self, node: Sigmoid) -> Interval:
        return 0, 1 << node.out_frac

    def elu_range(self, node: Elu, source: Interval) -> Interval:
        return -node.alpha if source[0] < 0 else source[0], max(source[1], 0)

    def l2norm_range(self, node: L2Norm, source: Interval) -> Interval:
        one = 1 << node.out_frac
        return -one if source[0] < 0 else 0, one if source[1] > 0 else 0

    def squares_bound(self, node: L2Norm) -> int:
        lo, hi = self.source_range(node)
        return node.eps + self.graph.slots[node.source].channels * max(lo * lo, hi * hi)

    def fits_i64(self, interval: Interval) -> bool:
        return within(interval, I64)

    def fits_i32(self, interval: Interval) -> bool:
        return within(interval, I32)

    def fits_acc32(self) -> bool:
        graph = self.graph
        return all(self.input_fits_acc32(port.tensor) for port in graph.inputs) and all(
            self.check_fits_acc32(node) and self.result_fits_acc32(node) and self.operator_fits_acc32(node)
            for node in graph.nodes
        )

    def input_fits_acc32(self, tensor: int) -> bool:
        return self.fits_i32(self.graph.intervals[tensor])

    def check_fits_acc32(self, node: Node) -> bool:
        return self.graph.slots[node.result].check != REQUIRE

    def result_fits_acc32(self, node: Node) -> bool:
        return self.fits_i32(self.graph.before_check[node.result]) and self.fits_i32(self.graph.intervals[node.result])

    def operator_fits_acc32(self, node: Node) -> bool:
        if isinstance(node, Elu):
            return self.fits_i32((0, node.alpha))
        if isinstance(node, L2Norm):
            return self.fits_i32((0, node.eps)) and self.fits_i64((0, self.squares_bound(node)))
        if not isinstance(node, Scaling):
            return True
        requant = node.requant
        return (
            (not isinstance(node, Conv) or self.weights_fit_acc32(node))
            and self.fits_i32(span(requant.multipliers))
            and self.shifts_fit_acc32(requant.shifts)
            and self.biases_fit_acc32(requant.biases)
            and all(map(self.stages_fit_acc32, self.graph.stages[node.result]))
        )

    def weights_fit_acc32(self, conv: Conv) -> bool:
        return self.fits_i32(conv.weight_range)

    def shifts_fit_acc32(self, shifts: Sequence[int]) -> bool:
        return max(shifts) <= 63

    def biases_fit_acc32(self, biases: Sequence[int]) -> bool:
        return self.fits_i32(span(biases))

    def stages_fit_acc32(self, stages: Stages) -> bool:
        return all(map(self.fits_i32, (stages.accumulator, stages.biased, stages.scaled)))
