"""The README's console examples, taken from its text and run in a shell."""

import os
import re
import subprocess
import sysconfig

import pytest

from tests.support import GENERATED, ROOT

README = (ROOT / "README.md").read_text()
BLOCKS = re.findall(r"^```console\n(.*?)^```", README, re.DOTALL | re.MULTILINE)
# Which failure is shrunk, and when the search steers away from it, depends on timing.
VARYING = re.compile(
    r"(?<=wrong before shrinking: ).*|(?<=Passes: ).*|in [\d.]+ s: .*"
    r"|after [\d,]+ vectors|from size [\d,]+|in [\d,]+ calls"
)


def commands_in(block):
    """Each command, with the output that the README shows for it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)


def test_no_example_stands_outside_a_console_block():
    assert BLOCKS and all(block.startswith("$ ") for block in BLOCKS)
    assert not re.findall(r"^ *whgfuzz \w+ .*--.*", README, re.MULTILINE)


def test_the_make_targets_exist():
    targets = re.findall(r"^    make ([\w-]+)", README, re.MULTILINE)
    assert "test" in targets
    assert set(targets) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.split()[2])
def test_a_console_example_does_what_it_shows(tmp_path, block):
    """A command that is shown without output must succeed. `./my-runtime` stands for a correct target."""
    (tmp_path / "generated").symlink_to(GENERATED)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "my-runtime").write_text("#!/bin/sh\nexec whgfuzz serve\n")
    (tmp_path / "my-runtime").chmod(0o755)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    for command, shown in commands_in(block):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == (1 if "\nFails: " in shown else 0), done.stdout[-3000:] + done.stderr[-3000:]
        if shown:
            assert VARYING.sub("...", done.stdout) == VARYING.sub("...", shown)
