"""The same graph under a spec's op numbers and under the built-in ones, where both can express it."""

from .layout import HEADER, SCALARS_OFFSET, WORD, outline
from .spec import BUILT_IN, Spec


def asks_for_scalars(data: bytes, spec: Spec) -> bool:
    return bool(spec.scalars) and len(data) >= HEADER.size and WORD.unpack_from(data, SCALARS_OFFSET) != (0,)


def _translated(data: bytes, old: Spec, new: Spec) -> bytes | None:
    if old is new:
        return data
    if asks_for_scalars(data, old) or asks_for_scalars(data, new):
        return None
    changed = bytearray(data)
    for offset in outline(data, old).nodes:
        if listed := old.by_code.get(data[offset]):
            if listed.is_own or listed.name not in new.built_in_names:
                return None
            changed[offset] = new.by_name[listed.name].code
        elif data[offset] in new.by_code:
            unknown = [code for code in (*range(1, 256), 0) if code not in new.by_code]
            if not unknown:
                return None
            changed[offset] = unknown[0]
    return bytes(changed)


def as_built_in(data: bytes, spec: Spec) -> bytes | None:
    """None for a graph that has anything of the spec's own."""
    return _translated(data, spec, BUILT_IN)


def from_built_in(data: bytes, spec: Spec) -> bytes | None:
    """None for a graph with an operator that the spec replaces or drops."""
    return _translated(data, BUILT_IN, spec)
