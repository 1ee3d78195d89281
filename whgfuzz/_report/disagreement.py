"""A disagreement between a spec and its outside checker, as small as it will go and in words."""

from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import DEFAULT_LIMITS

from .._core.errors import Disagreement, InputError
from .._core.explain import describe
from .._core.vector import request_line, size_of
from .._files import fields
from .._files.findings import log_lines, log_text
from .._shrink.disagreement import shrunk_disagreement


def shrunk_with_its_description(error: Disagreement, spec: Spec) -> tuple[Disagreement, list[str]]:
    case = fields.case(fields.parse_object(error.request))
    try:
        shrunk = shrunk_disagreement(case, spec, DEFAULT_LIMITS)
    except (InputError, SpecError) as obstacle:
        return error, [f"It could not be shrunk: {obstacle}"]
    if shrunk is None:
        return error, ["It did not show again, so it could not be shrunk."]
    trial, verdict = shrunk
    lines = [f"Shrunk from size {size_of(case):,} to {size_of(trial.case):,}. By the spec alone:"]
    lines += [f"  {line}" for line in describe(trial.solution)]
    lines += log_lines(log_text(verdict.log))
    return Disagreement(verdict.detail, request_line("disagreement", trial.case), outside=True), lines
