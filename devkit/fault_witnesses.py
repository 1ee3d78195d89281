"""For each fault, the smallest requests known to expose it. Size is graph bytes plus input values."""

import struct
from math import isqrt
from typing import NamedTuple

from whgfuzz_oracle.values import Case, Decode, Tensor

UP, EVEN = 1, 2
MIN32, MAX32, MIN64, MAX64 = -(2**31), 2**31 - 1, -(2**63), 2**63 - 1
NO_CHECK = 0, 0, 0


def clamp(lo, hi):
    return 1, lo, hi


def require(lo, hi):
    return 2, lo, hi


class Op(NamedTuple):
    code: int
    payload: bytes
    check: tuple = NO_CHECK
    source: int | None = None  # the tensor before its result, unless given
    channels: int | None = None  # its source's, unless given

    def into(self, check):
        return self._replace(check=check)

    def reading(self, source):
        return self._replace(source=source)


def narrowest(values, widths):
    return next(w for w in widths if all(-(256**w) <= 2 * value < 256**w for value in values)) if values else 0


def packed(values, width):
    return b"".join(value.to_bytes(width, "little", signed=True) for value in values)


def block(mode=0, mul=(), shift=(0,), pre=(), post=()):
    biases = pre or post
    mul_bytes, bias_bytes = narrowest(mul, (4, 8)), narrowest(biases, (4, 8))
    kinds = 1 if pre else 2 if post else 0, min(len(mul), 2), min(len(shift), 2)
    head = struct.pack("<6B2x", mode, *kinds, mul_bytes, bias_bytes)
    return head + packed(mul, mul_bytes) + bytes(shift) + packed(biases, bias_bytes)


def conv(weights, kernel=(1, 1), stride=(1, 1), pad=(0, 0), out=1, groups=1, width=None, **scaling):
    width = width or narrowest(weights, (1, 2, 4, 8))
    head = struct.pack("<9I", out, *kernel, *stride, *pad, groups, width)
    return Op(1, head + block(**scaling) + packed(weights, width), channels=out)


def rq(**scaling):
    return Op(2, block(**scaling))


def lut(*table, mode=0):
    width = narrowest(table, (2, 4))
    return Op(3, struct.pack("<3Bx", 17 - (len(table) - 1).bit_length(), mode, width) + packed(table, width))


def sigmoid(in_frac=0, out_frac=0):
    return Op(4, struct.pack("<BB2x", in_frac, out_frac))


def elu(in_frac=0, alpha=0):
    return Op(5, struct.pack("<B3xI", in_frac, alpha))


def l2norm(out_frac=0, eps=0):
    return Op(6, struct.pack("<B7xQ", out_frac, eps))


def graph(*ops, check=NO_CHECK, channels=1, extents=(0, 0), inputs=(0,), outputs=None, max_elements=2**26, spare=None):
    """Input tensors come first, then one tensor for each op. `spare` is the check of the inputs after tensor 0."""
    tensors = [(channels, check)] + [(1, spare or NO_CHECK)] * (len(inputs) - 1)
    nodes = b""
    for op in ops:
        source = len(tensors) - 1 if op.source is None else op.source
        nodes += struct.pack("<4B3I", op.code, 1, 1, 0, source, len(tensors), len(op.payload)) + op.payload
        tensors.append((op.channels or tensors[source][0], op.check))
    outputs = outputs or [len(tensors) - 1]
    return (
        struct.pack("<4sBB2xIIHH4xQ", b"WHG1", 1, 1, len(tensors), len(ops), len(inputs), len(outputs), max_elements)
        + b"".join(struct.pack("<3I20x", tensor, *extents) for tensor in inputs)
        + packed(outputs, 4)
        + b"".join(struct.pack("<IBB2xqq", count, 0x80, *limits) for count, limits in tensors)
        + nodes
    )


def feed(values, shape=None):
    return Decode((Tensor(shape or (1, 1, len(values)), tuple(values)),))


def loading(*ops, **options):
    return Case(graph(*ops, **options))


def running(values, *ops, shape=None, channels=1, **options):
    """One decode. Unless told otherwise, the input is declared to span exactly these values."""
    options.setdefault("check", clamp(min(values), max(values)))
    shape = shape or (channels, 1, len(values) // channels)
    return Case(graph(*ops, channels=channels, **options), (feed(values, shape),))


def dotting(values, weights, **options):
    return running(values, conv(weights, kernel=(1, len(weights))), **options)


def dotting_constant(value, weights):
    """A padded conv and a clamp make a long constant row in fewer bytes than an input would."""
    row = conv([0], pad=(0, len(weights) // 2)).into(only(value))
    return running([0], row, conv(weights, kernel=(1, len(weights))))


def decoding(blob, *decodes):
    return Case(blob, tuple(decode if isinstance(decode, Decode) else feed(decode) for decode in decodes))


def patched(blob, offset, layout, value):
    field = struct.pack(layout, value)
    return Case(blob[:offset] + field + blob[offset + len(field) :])


def only(value):
    return clamp(value, value)


TINY = graph(sigmoid())
NODE = 116  # where the node starts in a graph with one of everything
PAYLOAD = NODE + 16
ZERO = Tensor((1, 1, 1), (0,))
ONE = Tensor((1, 1, 1), (1,))
HALVE = rq(shift=[1])

_ARITHMETIC = {
    "double-rounding": running([2**31 - 1], rq(mode=UP, shift=[32])),
    "ties-away-from-zero": running([-1], rq(mode=UP, shift=[1])),
    "ties-even-as-ties-up": running([1], rq(mode=EVEN, shift=[1])),
    "floor-truncates": running([-1], HALVE),
    "rounding-bit-at-shift-zero": running([-1], rq(mode=UP)),
    "narrowed-before-last-bit": running([2**30], rq(mode=UP, mul=[2], shift=[1])),
    "small-product-shift-mod-32": running([1], rq(shift=[32])),
    "shift-capped-at-64": running([2**62], rq(mul=[4], shift=[65])),
    "product-wraps-64": running([2**62], rq(mul=[2], shift=[1])),
    "rounding-add-wraps-64": running([MAX64], rq(mode=UP, shift=[1])),
    "tie-test-skips-low-word": running([2**62 + 1], rq(mode=EVEN, mul=[4], shift=[65])),
    "sign-applied-after-rounding": running([1], rq(mul=[-1], shift=[1])),
    "doubling-multiply-saturates": running([MIN32], rq(mul=[MIN32], shift=[31])),
    "wide-multiply-drops-carry": running([2**34 - 1], rq(mul=[2**30 + 1], shift=[64])),
    "pre-bias-wraps-32": running([MAX32], rq(pre=[1])),
    "post-bias-before-rounding": running([1], rq(mode=EVEN, shift=[1], post=[1])),
    "narrowed-before-clamp": running([2**31], sigmoid(), check=clamp(-1, 0)),
    "require-excludes-top": running([0], sigmoid(), check=require(0, 0)),
    "require-compares-by-subtraction": running([0], sigmoid(), check=require(MIN64, 0)),
    "inputs-through-double": running([2**53 + 1], sigmoid(), check=NO_CHECK, outputs=[0]),
    "lut-reads-past-table": running([32768], lut(0, 0)),
    "lut-clamps-at-32767": running([32768], lut(0, 1)),
    "lut-rise-wraps": running([0], lut(-1, 32767)),
    "lut-product-wraps-32": running([32767], lut(-32768, 32767)),
    "lut-rounds-weighted-sum": running([0], lut(1, 2, mode=EVEN)),
    "exponent-wraps-64": running([2**62], sigmoid(62, 30)),
    "decay-lacks-cutoff": running([45], sigmoid(0, 2)),
    "polynomial-truncates": running([1], sigmoid(1, 30)),
    "decay-from-libm": running([1], sigmoid(0, 30)),
    "sigmoid-mirrors-zero": running([0], sigmoid()),
    "elu-negates-minimum": running([MIN64], elu()),
    "elu-rounds-after-negating": running([-3], elu(0, 2**29)),
    "zero-norm-divides": running([0], l2norm()),
    "root-through-double": running([2**53 + 1], l2norm(62)),
    "newton-root-oscillates": running([0], l2norm(eps=3)),
    "eps-as-floor": running([1], l2norm(1, eps=3)),
    "l2norm-numerator-wraps-64": running([2], l2norm(62)),
    "l2norm-ties-to-even": running([1], l2norm(eps=3)),
}

_KERNEL = {
    "byte-pairs-saturate": dotting([255, 255], [127, 127]),
    "byte-pairs-wrap": dotting([-128, -128], [-128, -128]),
    "dot-16x8-wraps-32": dotting_constant(-32768, [-128] * 512),
    "no-bias-narrows-accumulator": dotting([2**30], [2]),
    "float32-accumulator": dotting_constant(255, [-128] * 514 + [-127]),
    "multiply-24-bit": dotting([2**23], [1]),
    "partial-sums-saturate": dotting([2**30] * 2, [2, -1]),
    "partial-sums-panic": dotting([2**62] * 2, [2, -1]),
    "sign-trick-keeps-minus-128": running([-1], conv([-128] * 16, kernel=(4, 4), stride=(4, 4), pad=(2, 2))),
    "dot-tail-dropped": running([1], conv([1] * 33, kernel=(1, 33), pad=(0, 32))),
    "dot-blocks-overwrite": running([1], conv([1] * 1025, kernel=(1, 1025), pad=(0, 512))),
    "i8-path-takes-128": dotting([128], [1]),
    "u16-read-as-i16": dotting([32768], [1]),
    "padding-misses-zero-point": running([128], conv([1], pad=(0, 1))),
    "scales-restart-each-group": running([1, 1], conv([1, 1], out=2, groups=2, shift=[0, 1]), channels=2),
    "channel-index-wraps-8": running([1] * 257, rq(shift=[0] * 256 + [1]), channels=257),
    "channel-tail-reuses-shifts": running([1] * 9, rq(shift=[0] * 8 + [1]), channels=9),
    "multiplier-cut-to-q15": running([128], rq(mul=[2**30 + 1])),
    "rq-channels-last": running([1] * 4, rq(shift=[0, 1]), channels=2),
    "pointwise-group-offset": running([0, 0, 0, 1], conv([1] * 4, out=2, groups=2), channels=4),
    "pointwise-ignores-stride": running([0, 0, 1], conv([1], stride=(1, 2))),
    "depthwise-multiplier-order": running([1, 1], conv([0, 1, 0, 0], out=4, groups=2), channels=2),
    "winograd-halves-weights": running([1] * 4, conv([1] * 36, kernel=(3, 3), pad=(1, 1)), channels=4),
    "odd-column-skipped": running([1] * 17, conv([1])),
    "tile-lacks-halo": running([1] * 65, conv([1, 1], kernel=(1, 2))),
    "threads-drop-last-rows": running([1] * 33, conv([1]), shape=(1, 33, 1)),
    "window-overflows-stack": running([0], conv([0] * 50, kernel=(5, 10), pad=(2, 5))),
    "pruned-filter-loses-bias": running([0], conv([0], post=[1])),
    "require-skips-tail": running([0] * 16 + [1], sigmoid(), check=require(0, 0)),
    "sigmoid-table-one-short": running([255], sigmoid(), check=clamp(0, 255)),
    "squares-wrap-32": running([-32768] * 4, l2norm(1), channels=4),
    "squares-stop-at-one-warp": running([0] * 32 + [1], l2norm(), channels=33),
}

_GEOMETRY = {
    "strides-swapped": running([0, 1], conv([1], stride=(2, 1))),
    "pads-swapped": running([1], conv([1], pad=(0, 1))),
    "single-column-keeps-width-stride": running([1], conv([1], stride=(1, 2), pad=(1, 0))),
    "kernel-flipped": running([1], conv([0, 1], kernel=(1, 2), pad=(0, 1))),
    "side-padding-reads-next-row": running([0, 1], conv([1], pad=(0, 1)), shape=(1, 2, 1)),
    "padding-capped-by-kernel": running([1], conv([1], pad=(0, 1))),
    "window-start-wraps-16": running([1], conv([1], stride=(1, 2**16), pad=(0, 2**16))),
    "misfit-truncates-to-one": running([0], conv([0, 0], kernel=(1, 2), stride=(1, 2))),
    "exact-fit-refused": loading(conv([0] * 3, kernel=(1, 3), pad=(0, 1)), extents=(0, 1)),
    "output-extent-rounds-up": running([0], conv([0], stride=(1, 3), pad=(0, 1))),
    "padded-extent-wraps-32": running([0], conv([0], stride=(1, 2**31), pad=(0, 2**31))),
    "lone-extent-ignored": loading(conv([0, 0], kernel=(1, 2)), extents=(0, 1)),
    "extents-not-carried": loading(conv([0], stride=(1, 2)), conv([0, 0], kernel=(1, 2)), extents=(0, 2)),
    "padding-declares-extent": loading(conv([0], stride=(1, 2), pad=(0, 1)), conv([0, 0], kernel=(1, 2))),
    "declared-extent-exact": running([0], sigmoid(), extents=(0, 2)),
    "declared-width-unchecked": running([0, 0], sigmoid(), extents=(0, 1)),
    "empty-input-accepted": decoding(TINY, []),
    "batch-axis-accepted": running([0], sigmoid(), shape=(1, 1, 1, 1)),
    "scalars-ignored": decoding(TINY, Decode((ZERO,), (0,))),
    "max-elements-exclusive": running([0], sigmoid(), max_elements=1),
    "max-elements-skips-inner": running([0], conv([0], pad=(0, 1)), outputs=[0], max_elements=1),
    "element-count-wraps-32": running([0], conv([0], stride=(2, 2), pad=(65535, 65535))),
    "values-checked-before-shapes": running([1], sigmoid(), shape=(1,), check=require(0, 0)),
}

_BOUNDS = {
    "i32-excludes-minimum": loading(sigmoid(), check=only(MIN32)),
    "i32-includes-2-31": loading(sigmoid(), check=only(2**31)),
    "i64-excludes-minimum": loading(rq()),
    "i64-tested-in-double": loading(rq(mul=[-1])),
    "accumulator-bound-by-magnitude": loading(conv([-2]), check=only(2**30)),
    "accumulator-bound-wraps-128": loading(conv([MIN64] * 4, kernel=(1, 4)), check=only(MIN64)),
    "partial-sums-bounded": loading(conv([2, -1], kernel=(1, 2)), check=only(2**62)),
    "zero-needs-both-pads": loading(conv([1], pad=(0, 1)).into(require(0, 0)), check=only(1)),
    "zero-always-in-taps": loading(conv([1]).into(require(0, 0)), check=only(1)),
    "ends-not-swapped": loading(rq(mul=[-1]), check=clamp(MIN64, 0)),
    "bounds-always-floor": loading(rq(mode=UP, shift=[1]).into(require(1, 1)), check=only(1)),
    "scaled-stage-untested": loading(rq(mul=[2], post=[-1]), check=only(2**62)),
    "biased-stage-untested": loading(rq(pre=[1], shift=[1])),
    "last-channel-sets-interval": loading(rq(shift=[0, 1]).into(require(1, 1)), check=only(1), channels=2),
    "disjoint-clamp-refused": loading(sigmoid().into(only(2))),
    "clamp-replaces-interval": loading(sigmoid().into(clamp(0, 2**31)), check=only(0)),
    "impossible-require-loads": loading(sigmoid().into(require(2, 2))),
    "touching-require-refused": loading(sigmoid().into(require(1, 2))),
    "lut-assumed-monotonic": loading(lut(0, 1, 0).into(require(1, 1))),
    "sigmoid-bound-below-one": loading(sigmoid().into(require(1, 1))),
    "elu-bound-always-alpha": loading(elu().into(require(0, 0)), check=only(1)),
    "l2norm-bound-symmetric": loading(l2norm(31), check=only(0)),
    "squares-bound-omits-eps": loading(l2norm(eps=MAX32), check=only(isqrt(MAX64 // 3)), channels=3),
    "acc32-allows-shift-64": loading(rq(shift=[64]), check=only(0)),
    "acc32-judges-weight-width": loading(conv([0], width=8), check=only(0)),
    "acc32-ignores-bias": loading(rq(pre=[2**31]), check=only(-1)),
    "acc32-allows-idle-require": loading(sigmoid().into(require(0, 1)), check=only(0)),
    "acc32-bars-input-require": loading(sigmoid(), check=require(0, 0)),
    "acc32-skips-unread-inputs": loading(sigmoid(), inputs=(0, 1), spare=only(0)),
    "acc32-tests-after-clamp": loading(rq(post=[1]).into(only(0)), check=only(MAX32)),
}

_PARSING = {
    "alpha-read-signed": loading(elu(alpha=2**31), check=only(0)),
    "eps-read-as-u32": loading(l2norm(eps=2**32), check=only(0)),
    "stride-read-signed": loading(conv([0], stride=(1, 2**31))),
    "channels-read-as-u16": loading(sigmoid(), channels=65536),
    "bias-zero-extended": loading(rq(pre=[-1]), check=only(0)),
    "shift-top-bit-masked": loading(rq(shift=[128])),
    "zero-groups-divides": loading(Op(1, conv([0], groups=0).payload[:36])),
    "groups-need-not-divide-outputs": loading(conv([0], groups=2), channels=2),
    "payload-end-wraps-32": patched(TINY[:PAYLOAD], NODE + 12, "<I", 2**32 - 1),
    "short-weights-overread": loading(conv([], width=1)),
    "truncated-node-panics": Case(TINY[:PAYLOAD]),
    "allocates-by-header-count": patched(TINY[:32], 8, "<I", 2**32 - 1),
    "tensor-id-one-past-end": patched(graph(Op(4, b"")), NODE + 4, "<I", 2),
    "trailing-bytes-ignored": Case(TINY + b"\0"),
    "payload-slack-ignored": loading(Op(4, bytes(5))),
    "reserved-tail-unchecked": patched(TINY, 63, "B", 1),
    "rounding-mode-3-accepted": loading(lut(0, 0, mode=3)),
    "absent-width-unchecked": patched(graph(rq()), PAYLOAD + 4, "B", 4),
    "sigmoid-out-frac-to-62": loading(sigmoid(0, 31)),
    "idle-limits-unchecked": loading(sigmoid(), check=(0, 0, 1)),
    "repeated-output-accepted": loading(sigmoid(), outputs=[1, 1]),
    # Tensor 1's record is cut out, and the node writes over its own source.
    "tensor-written-twice": patched(
        patched(graph(sigmoid(), outputs=[0])[: NODE - 24] + TINY[NODE:], 8, "<I", 1).graph, NODE - 16, "<I", 0
    ),
    "elementwise-channels-unchecked": loading(sigmoid()._replace(channels=2)),
}

_FUSION = {
    "conv-rq-rounds-once": running([1], conv([1], mode=UP, shift=[1]), rq()),
    "conv-rq-drops-inner-check": running([1], conv([1]).into(only(0)), rq()),
    "bias-folded-into-padding": running([0], rq(post=[1]), conv([1], pad=(0, 1))),
    "shift-folded-into-in-frac": running([1], HALVE, sigmoid(0, 8)),
    "repeated-l2norm-dropped": running([1], l2norm(), l2norm(eps=8)),
    "identity-rq-loses-check": running([1], rq().into(only(0))),
    "clamp-fused-as-relu": running([1], conv([1]).into(only(0))),
    "check-elided-off-by-one": running([0], sigmoid().into(only(0))),
    "dead-nodes-removed": running([0], sigmoid().into(require(0, 0)), outputs=[0]),
    "unread-input-unchecked": decoding(graph(sigmoid(), inputs=(0, 1), check=require(0, 0)), Decode((ONE, ZERO))),
    "in-place-despite-fan-out": running([1], HALVE, sigmoid(0, 8).reading(0)),
    "in-place-over-output": running([0], sigmoid(), outputs=[0]),
    "cse-ignores-rounding-mode": running([1], HALVE, rq(mode=UP, shift=[1]).reading(0)),
    "cse-ignores-check": running([0], sigmoid(), sigmoid().reading(0).into(only(0))),
    "tables-shared-by-size": running([0], lut(0, 0), lut(1, 1)),
    "outputs-in-tensor-order": running([0], sigmoid(), outputs=[1, 0]),
    "inputs-in-tensor-order": decoding(graph(sigmoid(0, 8), inputs=(1, 0)), Decode((ONE, ZERO))),
}

_STATE = {
    "accumulators-not-cleared": decoding(graph(conv([1])), [1], [1]),
    "stale-padding-after-shrink": decoding(graph(conv([1], pad=(1, 0))), feed([0, 1], (1, 2, 1)), [0]),
    "bias-folded-every-decode": decoding(graph(rq(pre=[1]), check=only(0)), [0], [0]),
    "plan-keyed-by-element-count": decoding(TINY, [0, 0], feed([0, 0], (1, 2, 1))),
    "arena-sized-by-first-decode": decoding(TINY, [0], [0, 0]),
    "range-error-sticks": decoding(graph(sigmoid(), check=require(0, 0)), [1], [0]),
    "refusal-frees-arena": decoding(TINY, [0], Decode(()), [0]),
    "outputs-alias-buffer": decoding(TINY, [0], [-1]),
    "memo-returns-latest": decoding(TINY, [0], [-1], [0]),
}

_HISTORY = {
    "packed-weights-keyed-by-shape": (dotting([1], [0]), dotting([1], [1])),
    "table-cache-keyed-by-ends": (loading(lut(0, 0, 0)), loading(lut(0, 1, 0).into(require(1, 1)))),
    "parse-error-outlives-load": (Case(b""), Case(TINY)),
}

WITNESSES: dict[str, tuple[Case, ...]] = {
    name: (case,)
    for kind in (_ARITHMETIC, _KERNEL, _GEOMETRY, _BOUNDS, _PARSING, _FUSION, _STATE)
    for name, case in kind.items()
} | _HISTORY
