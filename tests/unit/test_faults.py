import json
import os
import random
import re
import struct
import subprocess
import sys
from math import prod
from pathlib import Path

import pytest

from devkit.fault_witnesses import WITNESSES, conv, elu, graph, l2norm, loading, lut, only, rq, running, sigmoid
from whgfuzz._faults import CATALOGUE, Crash, Hang, plant
from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.values import REFUSED, Answer, Case, Decode, Tensor

ALL_CASES = [case for cases in WITNESSES.values() for case in cases]
every_fault = pytest.mark.parametrize("name", CATALOGUE)


def outcome(names, *cases):
    """What one process with these faults makes of the last case."""
    runtime = plant(names)
    try:
        return [runtime.answer(case) for case in cases][-1]
    except (Crash, Hang) as death:
        return type(death)


def crash_log(names, case):
    with pytest.raises(Crash) as caught:
        plant(names).answer(case)
    return caught.value.log


def operators_in(blob):
    """The op bytes of as many node records as can be found, for witnesses may be malformed."""
    if len(blob) < 32:
        return set()
    tensors, _, inputs, outputs = struct.unpack_from("<IIHH", blob, 8)
    offset, codes = 32 + 32 * inputs + 4 * outputs + 24 * tensors, set()
    while offset + 16 <= len(blob):
        codes.add(blob[offset])
        offset += 16 + struct.unpack_from("<I", blob, offset + 12)[0]
    return {name for code, name in enumerate(OPERATOR_NAMES, 1) if code in codes}


def damaged(case, rng):
    blob = bytearray(case.graph)
    for _ in range(rng.randint(1, 2)):
        offset = rng.randrange(8, min(len(blob), 200) - 4)
        if rng.random() < 0.7:
            blob[offset] = rng.choice([0, 1, 2, 3, 64, 127, 128, 255])
        else:
            struct.pack_into("<I", blob, offset & ~3, rng.choice([0, 1, 2, 2**31, 2**32 - 1]))
    # A small max_elements keeps the rightful work small.
    struct.pack_into("<Q", blob, 24, 2048)
    return Case(bytes(blob), case.decodes)


def test_catalogue_is_well_formed():
    assert len(CATALOGUE) >= 120
    assert set(WITNESSES) == set(CATALOGUE)
    faults = CATALOGUE.values()
    assert {f.kind for f in faults} == {"arithmetic", "kernel", "geometry", "bounds", "parsing", "fusion", "state"}
    assert set().union(*(fault.ops for fault in faults)) == set(OPERATOR_NAMES)
    assert len({fault.sentence for fault in faults}) == len(CATALOGUE)
    for name, fault in CATALOGUE.items():
        assert name == fault.name
        assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name)
        assert not fault.sentence[0].isupper()
        assert not fault.sentence.endswith(".")


def test_unknown_fault_is_an_error():
    with pytest.raises(ValueError, match="no-such-fault"):
        plant(["floor-truncates", "no-such-fault"])


@every_fault
def test_witness_exposes_its_fault(name):
    cases = WITNESSES[name]
    correct = outcome([], *cases)
    assert isinstance(correct, Answer)
    assert outcome([name], *cases) != correct
    assert (len(cases) > 1) == CATALOGUE[name].needs_history


@every_fault
def test_needs_history_is_truthful(name):
    if CATALOGUE[name].needs_history:
        assert outcome([name], WITNESSES[name][-1]) == outcome([], WITNESSES[name][-1])
    else:
        (case,) = WITNESSES[name]
        assert outcome([name], case, case) == outcome([name], case)


@pytest.mark.parametrize("name", [name for name, fault in CATALOGUE.items() if fault.ops])
def test_fault_needs_one_of_its_operators(name):
    ops = CATALOGUE[name].ops
    assert ops & operators_in(WITNESSES[name][-1].graph)
    for case in ALL_CASES:
        if not ops & operators_in(case.graph):
            assert outcome([name], case) == outcome([], case)


@every_fault
def test_faulty_runtime_answers_or_dies_cleanly(name):
    rng = random.Random(name)
    seeds = [case for case in [*WITNESSES[name] * 40, *rng.sample(ALL_CASES, 40)] if 40 < len(case.graph) < 400]
    for case in seeds:
        answer = outcome([name], damaged(case, rng))
        for result in answer.results if isinstance(answer, Answer) else ():
            for tensor in () if isinstance(result, str) else result:
                assert len(tensor.data) == prod(tensor.shape)
                assert all(-(2**63) <= value < 2**63 for value in tensor.data)


@pytest.mark.parametrize(
    "names",
    [
        ["ties-away-from-zero", "floor-truncates", "shift-capped-at-64"],
        ["odd-column-skipped", "zero-norm-divides", "trailing-bytes-ignored", "range-error-sticks"],
        ["pads-swapped", "lut-rise-wraps", "acc32-ignores-bias", "dead-nodes-removed", "parse-error-outlives-load"],
    ],
)
def test_faults_compose(names):
    for name in names:
        alone = outcome([name], *WITNESSES[name])
        assert outcome(names, *WITNESSES[name]) == outcome(names[::-1] * 2, *WITNESSES[name]) == alone


def test_all_faults_can_be_planted_together():
    for case in ALL_CASES:
        outcome(list(CATALOGUE), case)


def test_crash_logs_differ_by_fault_and_vary_by_run():
    crashing = [name for name, cases in WITNESSES.items() if outcome([name], *cases) is Crash]
    places = set()
    for name in crashing:
        first, second = (crash_log([name], WITNESSES[name][-1]) for _ in range(2))
        assert first != second
        (place,) = {re.search(r"src/\S+?:\d+", log)[0] for log in (first, second)}
        places.add(place)
    assert len(places) == len(crashing) >= 5


def test_stray_read_is_blamed_on_the_fault_behind_it():
    (case,) = WITNESSES["tensor-id-one-past-end"]
    assert "tensor_id_one_past_end" in crash_log(["floor-truncates", "tensor-id-one-past-end"], case)


def test_one_fault_hangs():
    assert [name for name, cases in WITNESSES.items() if outcome([name], *cases) is Hang] == ["newton-root-oscillates"]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (running([-3, -1, 1, 3], rq(mode=2, shift=[1])), (-2, 0, 0, 2)),
        (running([-40000, 0, 40000], lut(10, 20)), (10, 15, 20)),
        (running([-256, 0, 256], sigmoid(8, 8)), (69, 128, 187)),
        (running([-256, 5], elu(8, 256)), (-162, 5)),
        (running([3, -4], l2norm(8), channels=2), (154, -205)),
        (running([7], conv([1], stride=(2**32 - 1,) * 2, pad=(2**32 - 1,) * 2)), (0, 0, 0, 0, 7, 0, 0, 0, 0)),
    ],
)
def test_correct_runtime_on_worked_examples(case, expected):
    ((output,),) = plant([]).answer(case).results
    assert output.data == expected


def test_correct_runtime_does_not_visit_every_declared_channel():
    assert plant([]).answer(loading(rq(), channels=2**32 - 1, check=only(0))).load == "ok"


def test_correct_runtime_refuses_every_truncation():
    blob = graph(conv([1], mul=[1], pre=[1]), lut(0, 1), sigmoid(), elu(), l2norm(), rq(), check=only(0))
    assert plant([]).answer(Case(blob)).load == "ok"
    assert all(plant([]).answer(Case(blob[:size])) == REFUSED for size in range(len(blob)))


def test_correct_runtime_reproduces_upstream():
    path = os.environ.get("WHGFUZZ_UPSTREAM")
    if not path:
        pytest.skip("set WHGFUZZ_UPSTREAM to the path of upstream's conv.jsonl")

    def tensors(items):
        return tuple(Tensor(tuple(map(int, item["shape"])), tuple(map(int, item["data"]))) for item in items)

    vectors = [json.loads(line) for line in Path(path).read_text().splitlines()]
    assert vectors
    runtime = plant([])
    for vector in vectors:
        decodes = tuple(Decode(tensors(d["inputs"]), tuple(map(int, d["scalars"]))) for d in vector["decodes"])
        results = tuple(d["expect"].get("refuse") or tensors(d["expect"]["outputs"]) for d in vector["decodes"])
        expected = Answer(vector["load"], tuple(vector["profiles"]), results)
        assert runtime.answer(Case(bytes.fromhex(vector["graph"]), decodes)) == expected, vector["id"]


def test_import_needs_no_numpy():
    subprocess.run([sys.executable, "-c", "import sys, whgfuzz._faults; assert 'numpy' not in sys.modules"], check=True)
