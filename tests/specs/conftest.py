import subprocess

import pytest

from tests.support import DIALECT, WHGFUZZ


@pytest.fixture(scope="session")
def dialect_corpus(tmp_path_factory):
    """The default corpus of the example dialect, confirmed by its own checker from another folder."""
    folder = tmp_path_factory.mktemp("dialect")
    subprocess.run(
        [*WHGFUZZ, "generate", "--spec", DIALECT, "-o", "corpus"], cwd=folder, check=True, capture_output=True
    )
    return folder / "corpus"
