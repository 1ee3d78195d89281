"""A vector, and its forms on disk and on the wire."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any

from msgspec import Struct
from msgspec.json import encode

from whgfuzz_oracle.layout import FIXED_BYTES
from whgfuzz_oracle.values import Answer, Case, Decode, Result, Tensor

_LONGEST_PRINTED = 1000


class Vector(Struct, frozen=True):
    """One line of a vector file. `expected` has a result for each decode: its outputs, or a refusal code."""

    id: str
    graph: bytes
    load: str
    profiles: tuple[str, ...]
    decodes: tuple[Decode, ...] = ()
    expected: tuple[Result, ...] = ()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """For Hypothesis, which prints a failing example whole."""
        line = vector_line(self).decode().strip()
        is_short = len(line) <= _LONGEST_PRINTED
        size = size_of(case_in(self))
        printer.text(f"whgfuzz.parse_vector({line!r})" if is_short else f"<vector {self.id} of size {size:,}>")


def vector_of(name: str, case: Case, answer: Answer) -> Vector:
    return Vector(name, case.graph, answer.load, answer.profiles or (), case.decodes, answer.results)


def case_in(vector: Vector) -> Case:
    return Case(vector.graph, vector.decodes)


def answer_in(vector: Vector) -> Answer:
    return Answer(vector.load, vector.profiles, vector.expected)


def family_in(name: str) -> str:
    parts = name.split("/")
    return parts[1] if len(parts) == 3 else "other"


def json_string(text: str) -> bytes:
    if text.isascii():
        return encode(text)
    import json

    return json.dumps(text).encode()


def _integers(values: Sequence[int]) -> bytes:
    return b'["%b"]' % encode(values)[1:-1].replace(b",", b'","') if values else b"[]"


@lru_cache(maxsize=1 << 12)
def _shape(shape: tuple[int, ...]) -> bytes:
    return _integers(shape)


def _tensors(tensors: Iterable[Tensor]) -> bytes:
    return b",".join([b'{"data":%b,"shape":%b}' % (_integers(t.data), _shape(tuple(t.shape))) for t in tensors])


def result_json(result: Result) -> bytes:
    return b'{"refuse":%b}' % json_string(result) if isinstance(result, str) else b'{"outputs":[%b]}' % _tensors(result)


def argument_texts(case: Case) -> list[bytes]:
    return [b'"inputs":[%b],"scalars":%b' % (_tensors(d.inputs), _integers(d.scalars)) for d in case.decodes]


def request_head(graph_hex: bytes, arguments: Sequence[bytes]) -> bytes:
    """A request up to its id, which is also what the content hash covers."""
    return b'{"decodes":[%b],"graph":"%b","id":' % (b",".join([b"{%b}" % text for text in arguments]), graph_hex)


def hash_of_head(head: bytes) -> str:
    return sha256(head).hexdigest()[:32]


def content_hash(case: Case) -> str:
    return hash_of_head(request_head(case.graph.hex().encode(), argument_texts(case)))


def request_line(name: str, case: Case) -> bytes:
    return request_head(case.graph.hex().encode(), argument_texts(case)) + json_string(name) + b"}\n"


def line_around_id(case: Case, answer: Answer) -> tuple[bytes, bytes, str]:
    """A vector's line before and after its id, and its content hash."""
    graph_hex, arguments = case.graph.hex().encode(), argument_texts(case)
    expected = [b'"expect":%b,%b' % (result_json(result), text) for result, text in zip(answer.results, arguments)]
    tail = b',"load":%b,"profiles":%b}\n' % (json_string(answer.load), encode(answer.profiles))
    return request_head(graph_hex, expected), tail, hash_of_head(request_head(graph_hex, arguments))


def vector_line(vector: Vector) -> bytes:
    head, tail, _ = line_around_id(case_in(vector), answer_in(vector))
    return head + json_string(vector.id) + tail


def reply_line(name: str, answer: Answer) -> bytes:
    profiles = b"" if answer.profiles is None else b',"profiles":' + encode(answer.profiles)
    results = b",".join(map(result_json, answer.results))
    return b'{"id":%b,"load":%b%b,"decodes":[%b]}\n' % (json_string(name), json_string(answer.load), profiles, results)


def size_of(case: Case) -> int:
    """Graph bytes beyond the fixed records, plus input values."""
    values = sum([len(tensor.data) for decode in case.decodes for tensor in decode.inputs])
    return max(len(case.graph) - FIXED_BYTES, 0) + values
