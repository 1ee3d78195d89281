"""The pytest plugin: a test that takes `whg_vector` runs once for each vector of a corpus.

pytest imports this on every run, so everything else is imported only when a test asks for it.
"""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from whgfuzz_oracle.spec import Spec

_ARGUMENT, _SPEC = "whg_vector", "whg_spec"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("whgfuzz")
    group.addoption("--whg-corpus", action="append", metavar="PATH", help=f"vectors for tests that take {_ARGUMENT}")
    group.addoption("--whg-config", metavar="FILE", help="filters for those vectors, as `whgfuzz probe` writes them")
    group.addoption("--whg-spec", metavar="FILE", help=f"the spec of those vectors, for tests that take {_SPEC}")
    parser.addini("whg_spec", f"the spec of those vectors, for tests that take {_SPEC}", type="paths")
    parser.addini("whg_corpus", f"vectors for tests that take {_ARGUMENT}", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"whg_corpus(*paths, **filters): the vectors for this test's {_ARGUMENT}")


def _named_spec(config: pytest.Config) -> Spec | None:
    from ._targets.specs import load_spec

    file = config.getoption("whg_spec") or next(iter(config.getini("whg_spec")), None)
    return load_spec(file) if file else None


@pytest.fixture(scope="session")
def whg_spec(pytestconfig: pytest.Config) -> Spec | None:
    """The spec that --whg-spec names, to pass as `spec=`."""
    return _named_spec(pytestconfig)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _ARGUMENT not in metafunc.fixturenames:
        return
    from whgfuzz_oracle.errors import SpecError
    from whgfuzz_oracle.values import DEFAULT_LIMITS

    from ._core.errors import InputError
    from ._core.scope import Scope
    from ._core.text import printable
    from ._files.config import read_config
    from ._files.entries import entries_in_scope
    from ._files.identity import check_identity, recorded_numbering
    from ._files.integrity import check_corpora

    config, marker = metafunc.config, metafunc.definition.get_closest_marker("whg_corpus")
    marked = [config.rootpath / path for path in marker.args] if marker else []
    paths = [Path(path) for path in config.getoption("whg_corpus") or ()] or marked or config.getini("whg_corpus")
    try:
        if not paths:
            raise InputError(f"{_ARGUMENT} needs a corpus: pass --whg-corpus=PATH, or use the whg_corpus mark")
        file = config.getoption("whg_config")
        if spec := _named_spec(config):
            for note in check_identity(paths, spec):
                warnings.warn(note, stacklevel=1)
        spec = spec or recorded_numbering(paths)
        scope = (read_config(Path(file), spec) if file else Scope(spec=spec)).refined(**marker.kwargs if marker else {})
        check_corpora(paths, DEFAULT_LIMITS)
        vectors = [entry.vector() for entry in entries_in_scope(paths, scope, DEFAULT_LIMITS)]
        if not vectors:
            raise InputError("no vector passes the filters")
    except (InputError, SpecError, TypeError) as error:
        raise pytest.Collector.CollectError(str(error)) from None
    metafunc.parametrize(_ARGUMENT, vectors, ids=[printable(vector.id) for vector in vectors])
