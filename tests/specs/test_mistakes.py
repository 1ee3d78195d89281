"""A mistake in a spec gives its file, line and cause."""

import re

import pytest

HEAD = """from typing import Annotated
import numpy as np
from whgfuzz.spec import *
spec = Spec("mine")
"""
RIGHT = """@spec.operator(code=7)
class Mine(Operator):
    step: Annotated[int, U8(most=9)]
    def bounds(self, x):
        return x.lo, max(x.hi, 0)
    def at(self, x):
        return max(x, 0)
"""
AT = "at(self, x):\n        return max(x, 0)"
# What to replace, its replacement, a word of the line that is blamed, and the cause.
MISTAKES = {
    "syntax": ("def at(self, x):", "def at(self, x)", "def at", "SyntaxError"),
    "name": ("return max(x, 0)", "return maximum(x, 0)", "maximum", "NameError"),
    "float": ("return max(x, 0)", "return x / 1", "def at", "float"),
    "numpy integer": ("return max(x, 0)", "return np.int64(x)", "def at", "int64"),
    "out of bounds": ("return x.lo, max(x.hi, 0)", "return x", "def at", "outside the"),
    "no return": ("return x.lo, max(x.hi, 0)", "pass", "def bounds", "is a pair"),
    "crossed interval": ("return x.lo, max(x.hi, 0)", "return 1, 0", "def bounds", "crossed"),
    "limit past its type": ("most=9", "most=300", "step:", "outside U8"),
    "untyped field": ("Annotated[int, U8(most=9)]", "int", "step:", "needs one type"),
    "type not called": ("U8(most=9)", "U8", "step:", "write U8()"),
    "field by assignment": ("step: Annotated[int, U8(most=9)]", "step = U8()", "step =", "is no field"),
    "misspelt hook": ("def bounds", "def bound", "def bound", "meant to be bounds"),
    "arguments": ("code=7", "code=7, sources=2", "def bounds", "must take 2 arguments"),
    "unused method": ("def at", "def output_shape(self): pass\n    def at", "output_shape", "nothing uses"),
    "unused attribute": ("def at", "axis = 1, 0\n    def at", "axis", "nothing uses"),
    "later field": ("most=9", "most=lambda node: node.later", "step:", "has no later"),
    "number taken": ("code=7", "code=2", "@spec", "both have the number 2"),
    "no decorator": ("@spec.operator(code=7)", "", "class Mine", "not in the spec"),
    "conv": ("code=7", "code=1, name='conv'", "@spec", "cannot be replaced"),
    "wrapping array": (AT, "evaluate(self, x): return x.astype(int)", "def ev", "may wrap"),
    "shape": (AT, "evaluate(self, x): return x[0]", "def ev", "the shape"),
    "never valid": ("return x.lo,", "need(False, 'no'); return x.lo,", "@spec", "no valid mine node"),
    "never computed": ("return max(x, 0)", "need(False, 'no')", "@spec", "refuses every decode"),
    "state": ("return max(x, 0)", "return x if np.random.rand() < 0.5 else max(x, 0)", "@spec", "two answers"),
    "exit": ("@spec.operator(code=7)", "raise SystemExit\n@spec.operator(code=7)", "raise", "SystemExit"),
}  # fmt: skip


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_names_its_line(cli, tmp_path, mistake):
    old, new, blamed, cause = MISTAKES[mistake]
    text = HEAD + RIGHT.replace(old, new)
    (tmp_path / "mine.py").write_text(text)
    error = cli("check-spec", "mine.py", code=2).stderr
    line = int(re.search(r"error: mine.py:(\d+): ", error)[1])
    assert blamed in text.splitlines()[line - 1] and cause in error


def test_a_file_saved_another_way_is_the_same_spec(cli, tmp_path):
    (tmp_path / "plain.py").write_text(HEAD + RIGHT)
    (tmp_path / "windows.py").write_text(HEAD + RIGHT, "utf-8-sig", newline="\r\n")
    cli("generate", "-o", "out", "--spec", "plain.py", "--family", "bound", "--ops", "mine")
    assert "another version" not in cli("verify", "out", "--spec", "windows.py").stderr


@pytest.mark.parametrize(("text", "cause"), [("x = 1", "makes one Spec"), ("\udcff", "save it as UTF-8")])
def test_a_file_that_is_no_spec(cli, tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(text, errors="surrogateescape")
    assert cause in cli("check-spec", "mine.py", code=2).stderr


def test_a_vector_that_is_not_reproduced(cli, tmp_path):
    (tmp_path / "mine.py").write_text(HEAD + RIGHT)
    cli("generate", "-o", "out", "--spec", "mine.py", "--family", "bound", "--ops", "mine")
    (tmp_path / "mine.py").write_text(HEAD + RIGHT.replace("return max(x, 0)", "return x"))
    done = cli("check-spec", "mine.py", "out", code=1)
    assert "mine/bound/" in done.stdout and "another reading" not in done.stdout
