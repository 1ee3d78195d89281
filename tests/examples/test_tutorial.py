"""The tutorial on specs, taken from its text."""

import os
import re
import subprocess
import sysconfig

import pytest

from tests.support import ROOT, findings_in

PAGE = (ROOT / "docs/specs.md").read_text()
STAND_IN = """
import whgfuzz

def my_runtime(graph):
    model = whgfuzz.load(graph, spec=spec)

    def decode(inputs, scalars):
        model.shapes([array.shape for array in inputs], scalars)
        return model.evaluate(*inputs)

    return decode
"""


@pytest.mark.slow
def test_from_one_operator_to_a_shrunk_bug(tmp_path):
    spec, hypothesis_test = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    (tmp_path / "mine.py").write_text(spec)
    (tmp_path / "my-runtime").write_text("#!/bin/sh\nexec whgfuzz serve --spec mine.py\n")
    (tmp_path / "my-runtime").chmod(0o755)
    (tmp_path / "test_mine.py").write_text(hypothesis_test + STAND_IN)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    for command in *re.findall(r"^\$ (.*)", PAGE, re.MULTILINE), "pytest -q --hypothesis-seed=0 test_mine.py":
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == (1 if "--fault" in command else 0), done.stdout[-3000:] + done.stderr[-3000:]
    (finding,) = findings_in(tmp_path / "fuzzed")
    assert (
        finding["size"] == {"wrong-value": 5, "wrong-load": 4}[finding["outcome"]] and "slope 256" in finding["graph"]
    )
