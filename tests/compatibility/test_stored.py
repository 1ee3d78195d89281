"""Files that a release wrote must open in every later one. Add a folder for a new format version; never edit one.

Folder N holds the formats that have a version N.
"""

import json
import shutil

import pytest

from tests.support import GENERATED, ROOT, WHGFUZZ, planted, scripted

STORED = ROOT / "tests/stored"
FAULTY = planted("ties-away-from-zero")
KNOWN = "--known-failures", "known.json"


def each_version_of(name, since=1):
    versions = sorted(int(path.parent.name) for path in STORED.glob(f"*/{name}"))
    assert versions[-1] >= since
    return pytest.mark.parametrize("stored", [version for version in versions if version >= since], indirect=True)


@pytest.fixture(autouse=True)
def stored(request, tmp_path):
    """The newest sample of each format, up to this version."""
    for version in range(1, request.param + 1):
        shutil.copytree(STORED / str(version), tmp_path, dirs_exist_ok=True)


@each_version_of("corpus")
def test_corpora_and_shards(cli):
    cli("merge", "shard", "-o", "merged")
    assert "0 differences" in cli("verify", "corpus", "shard", "merged").stdout
    assert " 0 skip" in cli("run", "corpus", "--", *WHGFUZZ, "serve").stdout
    cli("generate", "-o", "corpus", "--family", "bound")


@each_version_of("campaign")
def test_findings(cli):
    assert ": still failing" in cli("fuzz", "-o", "campaign", "--count", 0, *FAULTY, code=1).stdout


@each_version_of("known.json")
def test_known_failures(cli):
    done = cli("run", "campaign", GENERATED, "--family", "finding,malformed", *KNOWN, *FAULTY)
    assert "1 known" in done.stdout


@each_version_of("known.json", since=2)
def test_a_known_failure_holds_by_its_repro_in_a_new_folder(cli, tmp_path):
    before = json.loads((tmp_path / "known.json").read_text())["failures"]
    assert "1 known" in cli("fuzz", "-o", "same", "--count", 0, *KNOWN, *FAULTY).stdout
    assert "now passes" in cli("fuzz", "-o", "fixed", "--count", 0, *KNOWN, *planted(), code=1).stdout
    cli("fuzz", "-o", "same", "--count", 0, *KNOWN, "--update-known-failures", *FAULTY)
    after = json.loads((tmp_path / "known.json").read_text())["failures"]
    assert after.keys() == before.keys()
    assert all(entry.items() <= after[digest].items() for digest, entry in before.items())


@each_version_of("whg.toml")
def test_config(cli):
    assert "left out by the filters" in cli("verify", GENERATED, "--family", "product", "--config", "whg.toml").stdout


@each_version_of("spec-corpus", since=2)
def test_a_corpus_and_findings_of_a_spec(cli):
    assert "0 differences" in cli("verify", "spec-corpus", "--spec", "spec.py.txt").stdout
    target = "--", *WHGFUZZ, "serve", "--spec", "spec.py.txt"
    assert " 0 skip" in cli("run", "spec-corpus", "spec-campaign", *target).stdout
    replay = "fuzz", "-o", "spec-campaign", "--count", 0, "--spec", "spec.py.txt"
    assert ": still failing" in cli(*replay, *target, "--fault", "elu/slope-cut", code=1).stdout


@each_version_of("known-crashes.json", since=2)
def test_known_crashes_hold_by_their_early_signatures(cli):
    known = "--known-failures", "known-crashes.json"
    faulty = planted("zero-norm-divides", "zero-groups-divides")
    assert "2 known" in cli("fuzz", "-o", "same", "--count", 0, *known, *faulty).stdout
    killed = cli("fuzz", "-o", "other", "--count", 0, *known, *scripted(always="crash"), code=1)
    assert killed.stdout.count("now fails in another way") == 2
