"""What a user of `@given` gets: what is found, where it shrinks to, and how it is reported."""

import re

import numpy as np
import pytest
from hypothesis import Phase, example, given, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test
from hypothesis.statistics import collector, describe_statistics

import whgfuzz
from devkit.choose_tour import digest_of
from devkit.implementations import dialect_with_fault, fails, visible_faults, with_faults
from devkit.plain_faults import PLAIN
from tests.support import DIALECT
from whgfuzz import InputError, Requant, strategies
from whgfuzz._core.vector import case_in, size_of
from whgfuzz._hypothesis.cuts import CUTS, MOST_KNOBS
from whgfuzz.spec import load_spec
from whgfuzz_strategies.families import tour
from whgfuzz_strategies.rewriting import Program

pytestmark = pytest.mark.filterwarnings("ignore::whgfuzz.spec.ComputedOnce")
SPEC = load_spec(DIALECT).with_checker(None)
DOCUMENTED = strategies.vectors() | strategies.boundary_vectors()
NO_SHRINKING = [Phase.explicit, Phase.generate]


def run(strategy, body, examples, **options):
    """With every health check on."""
    chosen = settings(max_examples=examples, derandomize=False, suppress_health_check=(), **options)
    seed(0)(chosen(given(strategy)(lambda drawn: body(drawn) and None)))()


def drawn(strategy, examples):
    found = []
    run(strategy, found.append, examples)
    return found


def failure_on(load, vector, **options):
    """As Hypothesis reports it for an explicit example."""

    @settings(phases=[Phase.explicit])
    @example(vector)
    @given(st.nothing() | st.none())
    def test(vector):
        whgfuzz.assert_conforms(load, vector, **options)

    with pytest.raises(Exception) as caught:
        test()
    return caught.value


def text_of(error):
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def pasted_from(error):
    (line,) = re.findall(r"^@example.*", text_of(error), re.MULTILINE)
    return eval(line[1:], {"example": lambda vector: vector, "whgfuzz": whgfuzz})


@pytest.fixture(autouse=True)
def brief_triggers(monkeypatch):
    monkeypatch.setattr("whgfuzz._shrink.triggers.lab.MOST_CALLS", 20)


@pytest.fixture(scope="module")
def hundred():
    statistics = []
    with collector.with_value(statistics.append):
        return drawn(DOCUMENTED, 100), describe_statistics(statistics[0])


def exposing(hundred, load):
    return next(vector for vector in hundred[0] if fails(load, vector))


def test_a_hundred_examples_differ_and_expose_the_plain_faults(hundred):
    vectors, statistics = hundred
    assert len({case_in(vector) for vector in vectors}) >= 90
    assert len([name for name in PLAIN if any(fails(with_faults(name), vector) for vector in vectors)]) >= 7
    assert not any(fails(with_faults(), vector) for vector in vectors[:30])
    assert all(event in statistics for event in ("operator: lut16", "family: random", "load: model_mismatch"))


@pytest.mark.slow
def test_three_hundred_examples_expose_nearly_all_of_the_catalogue():
    """If this fails after a family has changed, choose the tour again."""
    vectors = sorted(drawn(DOCUMENTED, 300), key=lambda vector: size_of(case_in(vector)))
    loads = {name: with_faults(name) for name in visible_faults()}
    missed = [name for name, load in loads.items() if not any(fails(load, vector) for vector in vectors)]
    assert len(missed) <= 0.05 * len(loads), missed


def test_the_tour_still_names_the_plans_that_were_chosen():
    """It goes by their places, so a new plan goes last in its family."""
    assert digest_of(tour.DECKS) == tour.PLANS_DIGEST


def test_there_is_ballast_for_every_knob(hundred):
    programs = [Program(whgfuzz.parse(one.graph), one.decodes) for one in hundred[0] if one.load == "ok"]
    assert {sum(len(cut.tops(program)) for cut in CUTS) for program in programs} == {MOST_KNOBS}


@pytest.mark.slow
def test_hypothesis_alone_cuts_a_failure_down_and_never_lets_it_grow():
    load, sizes = with_faults("TopOfTheTable"), []

    def check(vector):
        if fails(load, vector):
            sizes.append(size_of(case_in(vector)))
            raise AssertionError

    with pytest.raises(AssertionError):
        run(DOCUMENTED, check, 100, phases=[Phase.generate, Phase.shrink])
    assert sizes[0] > 100 and sizes[-1] <= 18


@pytest.mark.parametrize(
    ("fault", "place", "size"),
    [
        ("NegativeTiesAway", "rounding", 10),
        ("ProductIn64Bits", "scaling", 14),
        ("TopOfTheTable", "lut16", 9),
    ],
)
def test_a_failure_shows_a_minimal_case_in_a_screenful(hundred, fault, place, size):
    load = with_faults(fault)
    error = failure_on(load, exposing(hundred, load))
    lines, vector = str(error).splitlines(), pasted_from(error)
    assert isinstance(error, AssertionError) and lines[1] == f"place: {place}" and lines[2].startswith("fails when: ")
    assert len(lines) <= 30 and len(str(error)) < 3000
    assert whgfuzz.parse_vector(lines[-1]) == vector
    assert fails(load, vector) and not fails(with_faults(), vector)
    # An explicit example shrinks among its own operators, so a conv may have to stand for an rq.
    assert size_of(case_in(vector)) in (size, size + 37)


def test_an_exception_of_the_implementation_keeps_its_type_and_gains_the_case(hundred):
    load = with_faults("zero-norm-divides")
    error = failure_on(load, exposing(hundred, load))
    assert not isinstance(error, AssertionError) and size_of(case_in(pasted_from(error))) == 17


def test_a_long_minimal_case_goes_to_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("whgfuzz._hypothesis.messages._LONGEST_VECTOR", 100)
    load = with_faults("EvenTiesUp")
    vector = next(node.vector for node in drawn(strategies.nodes("rq", rounding=2), 20) if fails(load, node.vector))
    assert fails(load, pasted_from(failure_on(load, vector))) and len(list(tmp_path.iterdir())) == 1


def test_shrinking_keeps_within_the_filters_of_the_strategy():
    faulty, seen = with_faults("EvenTiesUp"), []

    def load(graph):
        seen.append(whgfuzz.load(graph))
        return faulty(graph)

    with pytest.raises(AssertionError, match="place: rounding"):
        strategy = strategies.vectors(ops="conv", profile="acc32", max_nodes=1)
        run(strategy, lambda vector: whgfuzz.assert_conforms(load, vector), 300, phases=NO_SHRINKING)
    assert all("acc32" in model.profiles and {node.op.name for node in model.graph.nodes} == {"conv"} for model in seen)


@pytest.mark.slow
def test_different_bugs_are_different_failures():
    names = "NegativeTiesAway", "ProductIn64Bits"
    load = with_faults(*names)
    with pytest.raises(ExceptionGroup) as caught:
        run(
            DOCUMENTED, lambda vector: whgfuzz.assert_conforms(load, vector), 300, phases=[Phase.generate, Phase.shrink]
        )
    shown = [pasted_from(error) for error in caught.value.exceptions]
    assert len(shown) == 2 and all(any(fails(with_faults(name), vector) for vector in shown) for name in names)


def test_a_spec_s_operators_are_reached_and_pass_its_checker():
    vectors = drawn(strategies.vectors(spec=SPEC) | strategies.boundary_vectors(spec=SPEC), 40)
    graphs = [whgfuzz.parse(vector.graph, spec=SPEC) for vector in vectors if vector.load == "ok"]
    assert {node.op.name for graph in graphs for node in graph.nodes} == set(SPEC.names)
    assert not any(fails(dialect_with_fault(), vector) for vector in vectors)


@pytest.mark.parametrize(
    "make",
    [
        lambda: strategies.boundary_vectors(grade="attested", profile="acc32"),
        lambda: strategies.vectors(match="conv -> elu"),
        strategies.layer_vectors,
        strategies.tangled_vectors,
        strategies.structured_vectors,
        strategies.graphs,
        strategies.malformed_graphs,
    ],
)
def test_no_health_check_fires(make):
    assert len(drawn(make(), 12)) == 12


def test_pins_hold_and_the_rest_varies():
    shifts = st.integers(0, 9)
    strategy = strategies.nodes("conv", source=range(256), weights=range(-2, 3), kernel=(3, 1), shift=shifts, pre=None)
    nodes = drawn(strategy, 25)
    for node in nodes:
        assert node.weights.shape[2:] == (3, 1) and np.abs(node.weights).max() <= 2
        assert node.x.min() >= 0 and node.x.max() <= 255 and node.shift <= 9 and node.pre is None
        assert whgfuzz.load(node.vector.graph).evaluate(node.x)[0].tolist() == node.expected.tolist()
    assert len({(node.stride, node.groups, node.rounding) for node in nodes}) > 5


@pytest.mark.parametrize(
    ("op", "pins", "holds"),
    [
        ("lut16", {"table": [5, 0, -5]}, lambda node: node.step == 15),
        ("conv", {"weights": np.ones((2, 3, 1, 2), np.int8)}, lambda node: node.weights.shape == (2, 3, 1, 2)),
        ("rq", {"per_channel": False, "in_width": 3}, lambda node: type(node.shift) is int and node.x.shape[2] == 3),
        ("add", {"spec": SPEC, "first": {"shift": st.just(4)}}, lambda node: node.first.shift == 4 and node.inputs[1:]),
        ("shuffle", {"spec": SPEC, "r": 3}, lambda node: len(node.x) == 9 * len(node.expected)),
        ("gain", {"spec": SPEC, "index": 2}, lambda node: node.least <= node.scalars[2] <= node.most),
    ],
)
def test_the_rest_follows_from_a_pin(op, pins, holds):
    assert all(map(holds, drawn(strategies.nodes(op, **pins), 8)))


@pytest.mark.parametrize(
    ("pins", "words"),
    [
        ({"colour": 1}, "unknown field of rq 'colour'"),
        ({"shift": 1.5}, "must be an integer"),
        ({"shift": 200}, "no valid rq node"),
        ({"source": (0, 9)}, "must be a range"),
        ({"in_channels": 10**9}, "from 1 to 4096"),
    ],
)
def test_a_pin_that_cannot_be_met_is_an_error(pins, words):
    with pytest.raises(InputError, match=words):
        strategies.nodes("rq", **pins)


def test_a_kernel_s_failure_ends_at_one_tie():
    def check(node):
        rounded = (np.abs(node.x) + (1 << node.shift >> 1)) >> node.shift
        node.assert_equal(np.sign(node.x) * rounded)

    pins = {"requant": {"multiplier": None, "pre": None, "post": None, "rounding": 1}, "shift": st.integers(0, 20)}
    with pytest.raises(AssertionError, match="a tie") as caught:
        run(
            strategies.nodes("rq", source=range(-(2**31), 2**31), **pins),
            check,
            50,
            phases=[Phase.generate, Phase.shrink],
        )
    assert "x [1, 1, 1]" in text_of(caught.value)
    with pytest.raises(AssertionError, match="expected shape"):
        drawn(strategies.nodes("rq", requant=Requant()), 1)[0].assert_equal([1])


def run_machine(load, examples, **options):
    machine = seed(0)(strategies.state_machine(load, reset=getattr(load, "reset", lambda: None), **options))
    chosen = settings(max_examples=examples, derandomize=False, suppress_health_check=(), phases=NO_SHRINKING)
    run_state_machine_as_test(machine, settings=chosen)


@pytest.mark.parametrize("fault", ["range-error-sticks", "packed-weights-keyed-by-shape", "parse-error-outlives-load"])
def test_the_machine_finds_what_a_request_leaves_behind(fault):
    # Hypothesis draws on the constants of whichever modules are loaded, so a seed does not fix the examples.
    with pytest.raises(AssertionError, match="left something behind"):
        run_machine(with_faults(fault), 1000)


def test_the_machine_finds_an_output_that_a_later_decode_overwrites():
    correct, buffers = with_faults(), {}

    def load(graph):
        def decode(inputs, scalars):
            first, *others = model(inputs, scalars)
            buffers.setdefault((graph, first.shape), first)[...] = first
            return [buffers[graph, first.shape], *others]

        model = correct(graph)
        return decode

    load.reset = buffers.clear
    with pytest.raises(AssertionError, match="has changed since"):
        run_machine(load, 100)


def test_the_machine_passes_correct_runtimes():
    run_machine(with_faults(), 5, grade="attested")
    run_machine(dialect_with_fault(), 5, spec=SPEC)
