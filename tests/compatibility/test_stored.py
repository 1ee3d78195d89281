"""Files that a release wrote must open in every later one. Add a folder for a new format version; never edit one."""

import shutil

import pytest

from tests.support import GENERATED, ROOT, WHGFUZZ

FAULTY = ["--", *WHGFUZZ, "serve", "--fault", "ties-away-from-zero"]


@pytest.fixture(params=sorted(path.name for path in (ROOT / "tests/stored").iterdir()), autouse=True)
def stored(request, tmp_path):
    shutil.copytree(ROOT / "tests/stored" / request.param, tmp_path, dirs_exist_ok=True)


def test_corpora_and_shards(cli):
    cli("merge", "shard", "-o", "merged")
    assert "0 differences" in cli("verify", "corpus", "shard", "merged").stdout
    assert " 0 skip" in cli("run", "corpus", "--", *WHGFUZZ, "serve").stdout
    cli("generate", "-o", "corpus", "--family", "bound")


def test_findings(cli):
    assert ": still failing" in cli("fuzz", "-o", "campaign", "--count", 0, *FAULTY, code=1).stdout


def test_known_failures(cli):
    done = cli("run", "campaign", GENERATED, "--family", "finding,malformed", "--known-failures", "known.json", *FAULTY)
    assert "1 known" in done.stdout


def test_config(cli):
    assert "left out by the filters" in cli("verify", GENERATED, "--family", "product", "--config", "whg.toml").stdout
