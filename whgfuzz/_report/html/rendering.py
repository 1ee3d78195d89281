"""The templates' environment. Every string that a template prints is made printable, cut short and escaped."""

from __future__ import annotations

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from whgfuzz_oracle.rules import RULES

from ..._core.text import plural, printable

_MOST_CHARACTERS, _MOST_BLOCK_CHARACTERS = 400, 20_000
_PACKAGE = __name__.rpartition(".")[0]


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value, most=_MOST_CHARACTERS)
    return value


def _block(text: str) -> Markup:
    return escape(printable(text, lines=True, most=_MOST_BLOCK_CHARACTERS))


def _percent(part: int, whole: int) -> str:
    # Rounded down, so that 100% means all.
    return f"{1000 * part // whole / 10:g}%" if whole else "0%"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style = (files(_PACKAGE) / "templates" / "style.css").read_text("utf-8")
    style_hash = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'"
    environment.filters.update(block=_block, grouped="{:,}".format, plural=plural)
    environment.globals.update(style=Markup(style), policy=Markup(policy), percent=_percent, rule_grades=RULES)
    return environment


def render(template: str, **values: object) -> Markup:
    return Markup(_environment().get_template(template).render(values))
