import shutil

import pytest

from benchmarks.c_coverage import branch_coverage

pytestmark = pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("gcov")), reason="needs gcc and gcov")


@pytest.mark.slow
def test_the_default_corpus_takes_every_branch_of_the_c_example(cli, tmp_path):
    cli("generate", "-o", "corpus", "--seed", 1)
    coverage = branch_coverage([tmp_path / "corpus"])
    assert coverage.branches > 300
    assert coverage.missed == []


def test_a_corpus_of_valid_graphs_misses_the_parser_s_refusals(cli, tmp_path):
    cli("generate", "-o", "corpus", "--family", "random", "--count", 20)
    assert any("WHG1" in line for line in branch_coverage([tmp_path / "corpus"]).missed)
