"""Things that survive from one decode, or one request, into the next."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.values import FIELD_RANGE, GEOMETRY_MISMATCH, Decode, Result, Tensor

from .crashes import use_after_free
from .model import Conv, Graph, Lut, Node, Refusal, Scale, Scaling, Shape, insist
from .operators import Plane
from .parser import Reader
from .registry import SCALING, Kind
from .runtime import Runtime

fault = Kind("state")


@fault("accumulators-not-cleared", "accumulators zeroed when they are allocated and never again", "conv")
class AccumulatorsNotCleared(Runtime):
    def accumulate(self, conv: Conv, source: Tensor, shape: Shape) -> list[list[int]]:
        sums = super().accumulate(conv, source, shape)
        buffers = self.per_graph.setdefault(AccumulatorsNotCleared, {})
        old_shape, old_sums = buffers.get(conv.result, (None, None))
        if old_shape == shape:
            sums = [[a + b for a, b in zip(new, old)] for new, old in zip(sums, old_sums)]
        buffers[conv.result] = shape, sums
        return sums


@fault("stale-padding-after-shrink", "a smaller input padded below with what a taller one left behind", "conv")
class StalePaddingAfterShrink(Runtime):
    def plane(self, conv: Conv, source: Tensor, channel: int) -> Plane:
        plane = super().plane(conv, source, channel)
        buffers = self.per_graph.setdefault(StalePaddingAfterShrink, {})
        old: Plane = buffers.get((conv.result, channel), [])
        buffers[conv.result, channel] = plane
        if len(old) > len(plane):
            leftover = old[len(plane) - 1] + plane[-1]
            return [*plane[:-1], leftover[: len(plane[-1]) - 1] + plane[-1][-1:]]
        return plane


@fault("bias-folded-every-decode", "a pre bias folded into its buffer again on every decode", *SCALING)
class BiasFoldedEveryDecode(Runtime):
    def channel_scale(self, node: Scaling, channel: int) -> Scale:
        scale = super().channel_scale(node, channel)
        folded = self.per_graph.setdefault(BiasFoldedEveryDecode, {})
        pre = folded[node.result, channel] = folded.get((node.result, channel), 0) + scale.pre
        return replace(scale, pre=pre)


@fault("plan-keyed-by-element-count", "shapes planned again only when an input's element count changes")
class PlanKeyedByElementCount(Runtime):
    def plan(self, decode: Decode) -> dict[int, Shape]:
        shapes = super().plan(decode)
        plans: dict[Shape, dict[int, Shape]] = self.per_graph.setdefault(PlanKeyedByElementCount, {})
        return plans.setdefault(tuple(len(tensor.data) for tensor in decode.inputs), shapes)


@fault("arena-sized-by-first-decode", "buffers sized by the first decode, and a refusal for any larger one")
class ArenaSizedByFirstDecode(Runtime):
    def allocate(self, decode: Decode) -> None:
        size = sum(map(prod, self.shapes.values()))
        if size > self.per_graph.setdefault(ArenaSizedByFirstDecode, size):
            raise Refusal(GEOMETRY_MISMATCH)
        super().allocate(decode)


@fault("range-error-sticks", "a field_range flag that is never cleared")
class RangeErrorSticks(Runtime):
    def decode(self, decode: Decode) -> Result:
        result = super().decode(decode)
        if result == FIELD_RANGE:
            self.per_graph[RangeErrorSticks] = True
        return FIELD_RANGE if RangeErrorSticks in self.per_graph and not isinstance(result, str) else result


@fault("refusal-frees-arena", "buffers freed by a geometry refusal and used by the next good decode")
class RefusalFreesArena(Runtime):
    def decode(self, decode: Decode) -> Result:
        result, arena = super().decode(decode), self.per_graph.get(RefusalFreesArena)
        if result != GEOMETRY_MISMATCH:
            if arena == "freed":
                raise use_after_free("bind_inputs", "runtime/decode.c:127")
            self.per_graph[RefusalFreesArena] = "live"
        elif arena == "live":
            self.per_graph[RefusalFreesArena] = "freed"
        return result


@fault("outputs-alias-buffer", "outputs returned as views of a buffer that the next decode overwrites")
class OutputsAliasBuffer(Runtime):
    def decode_all(self, decodes: Sequence[Decode]) -> tuple[Result, ...]:
        results = super().decode_all(decodes)
        latest = {
            (index, tensor.shape): tensor
            for result in results
            if not isinstance(result, str)
            for index, tensor in enumerate(result)
        }
        return tuple(
            result
            if isinstance(result, str)
            else tuple(latest[index, tensor.shape] for index, tensor in enumerate(result))
            for result in results
        )


@fault("memo-returns-latest", "a repeated input answered with the latest outputs, not its own")
class MemoReturnsLatest(Runtime):
    def decode(self, decode: Decode) -> Result:
        seen: dict[Decode, Result] = self.per_graph.setdefault(MemoReturnsLatest, {})
        if decode in seen:
            return next(reversed(seen.values()))
        result = super().decode(decode)
        if not isinstance(result, str):
            seen[decode] = result
        return result


@fault("packed-weights-keyed-by-shape", "weights cached across graphs by shape", "conv", needs_history=True)
class PackedWeightsKeyedByShape(Runtime):
    def evaluate(self, node: Node, source: Tensor, shape: Shape) -> Sequence[int]:
        if isinstance(node, Conv):
            key = node.result, len(node.filters), node.depth, node.rows.kernel, node.columns.kernel, node.weight_bytes
            cached_key, filters = self.per_process.get(PackedWeightsKeyedByShape, (None, None))
            if cached_key == key:
                node = replace(node, filters=filters)
            self.per_process[PackedWeightsKeyedByShape] = key, node.filters
        return super().evaluate(node, source, shape)


@fault("table-cache-keyed-by-ends", "tables cached across graphs by their size and ends", "lut16", needs_history=True)
class TableCacheKeyedByEnds(Runtime):
    def read_lut(self, reader: Reader, source: int, result: int, channels: int) -> Lut:
        lut = super().read_lut(reader, source, result, channels)
        tables = self.per_process.setdefault(TableCacheKeyedByEnds, {})
        if len(tables) > 64:
            del tables[next(iter(tables))]
        return replace(lut, table=tables.setdefault((result, lut.step, lut.table[0], lut.table[-1]), lut.table))


@fault("parse-error-outlives-load", "a parse error left set, so that the next graph fails too", needs_history=True)
class ParseErrorOutlivesLoad(Runtime):
    def parse(self, blob: bytes) -> Graph:
        stale = self.per_process.get(ParseErrorOutlivesLoad)
        self.per_process[ParseErrorOutlivesLoad] = True
        graph = super().parse(blob)
        self.per_process[ParseErrorOutlivesLoad] = False
        insist(not stale)
        return graph
