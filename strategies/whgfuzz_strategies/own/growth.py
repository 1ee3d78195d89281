"""Adding one of a spec's own operators to a draft."""

from collections.abc import Sequence
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.graph import Clamp, Require
from whgfuzz_oracle.integers import magnitude
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.stages import RESULT

from ..builders.blocks import random_requant
from ..builders.conv import random_weights
from ..choices import shuffled
from ..draft import Draft
from ..numbers import long_size
from .sample import Own, Sample, Standing
from .search import MOST_ELEMENTS, Wish, some_sample, stretched, telling_sample


def wish_in(draft: Draft, inner: bool) -> Wish:
    return Wish(
        standing=Standing.ACC32 if draft.limit_bits == 32 else Standing.ACC64,
        scalars=draft.scalars,
        result_bits=draft.c.pick((8, 12, 16)) if inner else 0,
        space=draft.space,
    )


def _input_for(draft: Draft, sample: Sample, source: int) -> int:
    c, shape = draft.c, sample.shapes[source]
    declared = shape[1:] if draft.space.uses(c, "declared", 0.25) else (0, 0)
    if declared != (0, 0) and draft.space.uses(c, "extent", 0.3):
        declared = c.pick(((0, shape[2]), (shape[1], 0)))
    return draft.add_input(shape, (Clamp if c.chance(0.15) else Require)(*sample.spans[source]), declared)


def _joined(draft: Draft, sample: Sample, sources: Sequence[int]) -> int:
    """The sample's later sources become new inputs."""
    inputs = [_input_for(draft, sample, source) for source in range(len(sources), len(sample.spans))]
    return draft.join(sample.op, [*sources, *inputs], draft.random_check(sample.stages[RESULT]))


def on_new_inputs(draft: Draft, sample: Sample) -> int:
    return _joined(draft, sample, [])


def on_tensors(
    draft: Draft, own: Own, sources: Sequence[int], count: int, *, inner: bool = False, wish: Wish | None = None
) -> int | None:
    """A node of `count` sources, of which these are the first."""
    spans, shapes = [draft.spans[at] for at in sources], [draft.shapes[at] for at in sources]
    wish = replace(wish or wish_in(draft, inner), sources=count, spans=spans, shapes=shapes, attempts=9)
    sample = telling_sample(draft.c, own, wish)
    return None if sample is None else _joined(draft, sample, sources)


def _adapted(draft: Draft, source: int, sample: Sample) -> int | None:
    """A conv that gives the channels and the range that the sample's first source has."""
    c, (channels, *extents), (wanted, *fitting) = draft.c, draft.shapes[source], sample.shapes[0]
    if "conv" not in draft.space.ops or channels * wanted > MOST_ELEMENTS:
        return None
    # A kernel takes away what is too much, and padding adds what is lacking.
    pad_h, pad_w = (max(-((extent - goal) // 2), 0) for extent, goal in zip(extents, fitting))
    kernel = extents[0] + 2 * pad_h - fitting[0] + 1, extents[1] + 2 * pad_w - fitting[1] + 1
    terms, span = channels * prod(kernel), sample.spans[0]
    if terms * wanted > MOST_ELEMENTS:
        return None
    site = draft.site(source, max(magnitude(span).bit_length() + 2, 4))
    conv = Conv(weights=(), out_channels=wanted, kernel=kernel, pad=(pad_h, pad_w))
    conv = replace(conv, weights=random_weights(c, site, conv.seen_span(site.span), wanted, terms))
    conv = replace(conv, requant=random_requant(c, site, conv.accumulator_spans(conv.seen_span(site.span))))
    return draft.add(conv, source, Clamp(*span))


def _partners(draft: Draft, source: int, count: int) -> list[int]:
    """The source, and for its further ones some tensors of the same extents, itself among them."""
    alike = [at for at, shape in enumerate(draft.shapes) if shape[1:] == draft.shapes[source][1:]]
    partners = [draft.c.pick(alike) for _ in range(count - 1) if draft.c.chance(0.7 if len(alike) > 1 else 0.3)]
    return shuffled(draft.c, [source, *partners])


def grow_own(draft: Draft, own: Own, source: int | None, *, inner: bool = False, wish: Wish | None = None) -> int:
    """Reads the source if it can, or else through a conv, or else new inputs."""
    c, wish = draft.c, wish or wish_in(draft, inner)
    count = wish.sources or c.pick(own.source_counts[:4])
    if source is not None:
        for sources in dict.fromkeys((tuple(_partners(draft, source, count)), (source,))):
            if (result := on_tensors(draft, own, sources, count, inner=inner, wish=wish)) is not None:
                return result
    if draft.space.uses(c, "long-axis", 0.06):
        wish = replace(wish, channels=min(long_size(c, 130), draft.space.max_channels), attempts=9)
    sample = telling_sample(c, own, wish) or some_sample(c, own, wish_in(draft, inner))
    adapter = None if source is None else _adapted(draft, source, sample)
    if adapter is not None and (result := on_tensors(draft, own, [adapter], count, inner=inner)) is not None:
        return result
    if draft.space.uses(c, "long-axis", 0.1):
        sample = stretched(sample, c.integer(0, 1), min(long_size(c, 130), draft.space.max_extent)) or sample
    return on_new_inputs(draft, sample)
