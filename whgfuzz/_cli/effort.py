"""The option that the commands which score a corpus share."""

from __future__ import annotations

import click

_MOST = 1_000_000


def _factor(ctx: click.Context, param: click.Parameter, value: float) -> float:
    if not 0 < value <= _MOST:
        raise click.BadParameter(f"give a number above 0, up to {_MOST}")
    return value


effort_option = click.option(
    "--effort",
    type=float,
    default=1,
    show_default=True,
    metavar="FACTOR",
    callback=_factor,
    help="Multiply the work budget for trying obligations and faults.",
)
