"""Layers in outline, numbered, from which a covering few can be chosen without building them.

A layer's input can be grown by a conv before it, and its result folded by one after it, which keeps a vector small.
"""

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.built_in import BARE_BLOCK, OPERATOR_NAMES
from whgfuzz_oracle.integers import I32, Span
from whgfuzz_oracle.values import Case

from ..choices import MANY, Choices, SeededChoices
from ..numbers import I8
from ..space import Space
from .graphs import SMALL_WORK, case_from
from .layer_draft import LayerDraft
from .outlines import Ceilings, Layer, draw_layer
from .scaling import BY_CHANNEL, BY_TENSOR, NONE, Style, draw_style
from .steering import Steer
from .tensors import EXTREMES, SOURCE_SPANS, WEIGHT_SPANS

_PLAIN = Style(multiplier=NONE, multiplier_bits=0, shift=NONE, rounding=0, bias="none", target=I32, check="none")


class Setting(Struct, frozen=True, kw_only=True):
    """A conv, with the operators that feed it and read it."""

    layer: Layer
    span: Span
    weight_span: Span
    style: Style
    before: str | None
    after: tuple[str, ...]
    is_output: bool
    is_extreme: bool


def draw_setting(c: Choices, work: int) -> Setting:
    steer = Steer()
    after = tuple(
        c.pick(("conv", "conv", BARE_BLOCK, c.pick(OPERATOR_NAMES))) for _ in range(c.pick((0, 0, 1, 1, 1, 2)))
    )
    before = c.pick((None, None, "conv", "conv", c.pick(OPERATOR_NAMES[1:])))
    return Setting(
        layer=draw_layer(c, steer, work, Ceilings(is_bulky=c.chance(0.5))),
        span=c.pick(SOURCE_SPANS),
        weight_span=c.pick(WEIGHT_SPANS),
        style=draw_style(c, steer, inner=bool(after), may_require=True),
        before=before,
        after=after,
        is_output=not after or c.chance(0.3),
        is_extreme=before is None and c.chance(0.15),
    )


def numbered_setting(number: int) -> Setting:
    c = SeededChoices("cover", number)
    return draw_setting(c, 1 << c.integer(16, 22))


def _pointwise(draft: LayerDraft, source: int, out_channels: int, style: Style) -> int:
    layer = Layer(
        source=draft.shapes[source], out_channels=out_channels, groups=1, kernel=(1, 1), stride=(1, 1), pad=(0, 0)
    )
    return draft.add_layer(source, layer, Steer(), I8, style)


def _source(draft: LayerDraft, setting: Setting) -> int:
    (channels, height, width), span = setting.layer.source, setting.span
    if setting.before is None:
        return draft.input_of(setting.layer.source, span)
    scaled = replace(
        _PLAIN, multiplier=BY_CHANNEL, multiplier_bits=15, shift=BY_TENSOR, bias="post", target=span, check="clamp"
    )
    seed = draft.input_of((1 if height * width > 128 else 3, height, width), I8)
    if setting.before == "conv":
        return _pointwise(draft, seed, channels, scaled)
    steer = Steer()
    steer.pin("result_min", span[0])
    steer.pin("result_max", span[1])
    return draft.grow_steered(
        setting.before, _pointwise(draft, seed, channels, replace(scaled, target=I8)), steer, inner=True
    )


def case_in_a_setting(c: Choices, setting: Setting) -> Case:
    draft = LayerDraft(c.recipe(MANY), Space(without=frozenset({"several-decodes"})), SMALL_WORK, Ceilings())
    draft.limit_bits, draft.patterns = 64, EXTREMES if setting.is_extreme else ("uniform",)
    result = draft.add_layer(_source(draft, setting), setting.layer, Steer(), setting.weight_span, setting.style)
    draft.patterns = ("uniform",)
    outputs = [result] if setting.is_output else []
    for name in setting.after:
        is_readable = name != "conv" and draft.can_read(name, result)
        outputs.append(
            _pointwise(
                draft, draft.grow_steered(name, result, Steer(), inner=True) if is_readable else result, 1, _PLAIN
            )
        )
    return case_from(draft, draft.finish(*outputs))
