"""Replays $VECTORS, which names a vector file, a corpus or a `findings` folder."""

import os

from runtime import load

import whgfuzz


def test_stored_vectors():
    passed = skipped = 0
    for vector in whgfuzz.read_vectors(os.environ.get("VECTORS", "corpus")):
        try:
            whgfuzz.assert_conforms(load, vector)
        except NotImplementedError:
            skipped += 1
        else:
            passed += 1
    print(f"{passed} pass, {skipped} skip")
    assert passed > 0, "no vector passed"
