"""The triggers that planted bugs have given."""

import lzma
from collections.abc import Iterable
from pathlib import Path

import msgspec

from whgfuzz._files.atomic import write_atomically
from whgfuzz._files.triggers import Trigger

SAMPLES = Path(__file__).with_name("samples.jsonl.xz")


class Sample(msgspec.Struct):
    """The forms of one bug in one run, as they were met. `example` names the bug's set."""

    example: str
    bug: str
    triggers: list[Trigger]
    format_version: int = 1

    @property
    def key(self) -> tuple[str, str]:
        return self.example, self.bug


def read_samples() -> list[Sample]:
    return msgspec.json.Decoder(Sample).decode_lines(lzma.decompress(SAMPLES.read_bytes()))


def write_samples(samples: Iterable[Sample]) -> None:
    write_atomically(SAMPLES, lzma.compress(msgspec.json.Encoder().encode_lines(samples)))
