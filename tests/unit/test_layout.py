"""Operators are data: only an operator's own modules may name it."""

import ast
import re
from fnmatch import fnmatch

from tests.support import ROOT

NAMED = re.compile(r"(?<![a-z0-9])(rq|lut16|sigmoid|elu|l2norm)(?![a-z0-9])", re.IGNORECASE)
PARTICULAR = (
    # The built-in operators, and the lists of them.
    "oracle/whgfuzz_oracle/ops/*",
    "oracle/whgfuzz_oracle/built_in.py",
    "whgfuzz/__init__.py",
    # Their other two implementations.
    "oracle/whgfuzz_checker/*",
    "whgfuzz/_faults/*",
    # Their hand-made builders, families, rewrites and obligations.
    "strategies/whgfuzz_strategies/builders/*",
    "strategies/whgfuzz_strategies/families/*",
    "strategies/whgfuzz_strategies/equivalences.py",
    "strategies/whgfuzz_strategies/structured/activations.py",
    "strategies/whgfuzz_strategies/structured/forms.py",
    "whgfuzz/_shrink/table_passes.py",
    "whgfuzz/_score/obligations/*",
)
GENERIC_AMONG_THEM = "*/mutants.py", "*/builders/base.py", "*/builders/blocks.py", "*/families/family.py"


def words_of(path):
    """Its names and strings, docstrings aside."""
    tree = ast.parse(path.read_text())
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if node not in docstrings:
            yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


def test_no_generic_module_names_an_operator_other_than_conv():
    naming, generic = set(), set()
    for root in "oracle", "strategies", "whgfuzz":
        for path in (ROOT / root).rglob("*.py"):
            name = path.relative_to(ROOT).as_posix()
            if any(map(NAMED.search, words_of(path))):
                naming.add(name)
            if not any(fnmatch(name, one) for one in PARTICULAR) or any(
                fnmatch(name, one) for one in GENERIC_AMONG_THEM
            ):
                generic.add(name)
    assert "oracle/whgfuzz_oracle/ops/elu.py" in naming and "oracle/whgfuzz_oracle/codec.py" in generic
    assert naming & generic == set()
