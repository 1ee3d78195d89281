"""The config file, which holds filters."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from whgfuzz_oracle.rules import PROVISIONAL
from whgfuzz_oracle.spec import BUILT_IN, Spec

from .._core.errors import InputError
from .._core.scope import Scope
from .documents import FORMAT_VERSION, check_version
from .lines import read_text


class _Config(Struct, forbid_unknown_fields=True):
    format_version: int = FORMAT_VERSION
    ops: tuple[str, ...] = ()
    profile: Literal["acc32", "acc64"] | None = None
    grade: str = PROVISIONAL
    skip_rules: tuple[str, ...] = ()
    match: str | None = None
    domain: str | tuple[str, ...] = ()


def read_config(path: Path, spec: Spec = BUILT_IN) -> Scope:
    import tomllib

    text = read_text(path).decode(errors="replace")
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    check_version(path, table.get("format_version", FORMAT_VERSION), line=_line_blamed(text, "`format_version`"))
    try:
        config = msgspec.convert(table, _Config)
        scope = Scope(
            ops=config.ops, profile=config.profile, grade=config.grade, skip_rules=config.skip_rules, spec=spec
        )
        return scope.refined(match=config.match, domain=config.domain)
    except (msgspec.ValidationError, InputError) as error:
        raise InputError(f"{path}:{_line_blamed(text, str(error))}: {error}") from None


def _line_blamed(text: str, message: str) -> int:
    """The first line that holds the key or the name that the message quotes."""
    quoted = re.findall(r"[`'](?:\$\.)?([\w-]+)", message)[::-1]
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if not line.startswith("#")]
    return next((number for word in quoted for number, line in lines if word in line), 1)


def config_text(scope: Scope) -> bytes:
    settings: dict[str, object] = {"ops": scope.ops or None, "profile": scope.profile, "skip_rules": scope.skip_rules}
    settings |= {"match": scope.match, "domain": scope.domain or None}
    if scope.grade != PROVISIONAL:
        settings["grade"] = scope.grade
    lines = [b"# Pass this file to any whgfuzz command with --config.", b"format_version = %d" % FORMAT_VERSION]
    for key, value in settings.items():
        if value is not None:
            lines.append(key.encode() + b" = " + msgspec.json.encode(value).replace(b'","', b'", "'))
    return b"\n".join(lines) + b"\n"
