"""A random rq."""

from whgfuzz_oracle.ops.rq import Rq

from ..choices import Choices
from .base import Builder, Site
from .blocks import random_requant


class RqBuilder(Builder):
    extra_weight = 1

    def build(self, c: Choices, site: Site) -> Rq:
        return Rq(random_requant(c, site, [site.span] * site.shape[0]))
