"""Plants a set of bugs in a copy of examples/c/whg1.c.

One program holds them all. A bug is off unless the comma-separated environment variable WHG_BUGS names it.
"""

import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .places import FILTER, SCALE_CHANNEL, TAP

SOURCE = Path(__file__).resolve().parents[2] / "examples" / "c" / "whg1.c"

_LAST_NODE_FIELD = "uint64_t eps;        /* l2norm */"

Replacement = tuple[str, str]


@dataclass(frozen=True)
class Fault:
    name: str
    description: str
    replacements: tuple[Replacement, ...]


def _switch(name: str) -> str:
    return "bug_" + name.replace("-", "_")


def fault_at(name: str, description: str, place: str, code: str) -> Fault:
    """Puts `code` ahead of the text `place`, which stays, so that several bugs can share a place."""
    return Fault(name, description, ((place, f"if ({_switch(name)}) {{{code}\n}}\n{place}"),))


def in_filter(name: str, description: str, code: str) -> Fault:
    """Runs `code` ahead of each filter, whose weights are the `taps` items of `filter`."""
    setup = """
        int64_t taps = group_inputs * down.kernel * across.kernel;
        Array filter = node->weights;
        filter.bytes += out * taps * filter.stride;"""
    return fault_at(name, description, FILTER, setup + code)


def in_tap(name: str, description: str, guard: str, change: str) -> Fault:
    """Under `guard`, `change` alters the weight `w` or the value `v` at (sy, sx) that output (y, x) multiplies.

    Only the difference is added, so that bugs can overlap.
    """
    code = f"""
        int64_t height = source->extent[HEIGHT], width = source->extent[WIDTH];
        const int64_t *plane = group + in * height * width;
        if ({guard})
            for (int64_t y = 0; y < result->extent[HEIGHT]; y++)
                for (int64_t x = 0; x < result->extent[WIDTH]; x++) {{
                    int64_t sy = y * down.stride + ky - down.pad, sx = x * across.stride + kx - across.pad;
                    bool in_rows = sy >= 0 && sy < height, in_columns = sx >= 0 && sx < width;
                    int64_t w = item(node->weights, index), v = in_rows && in_columns ? plane[sy * width + sx] : 0;
                    int64_t right = w * v;
                    {change}
                    acc[y * result->extent[WIDTH] + x] += w * v - right;
                }}"""
    return fault_at(name, description, TAP, code)


def misreading(name: str, description: str, guard: str, value: str) -> Fault:
    """An `in_tap` that reads `value` in place of `v`."""
    return in_tap(name, description, guard, f"v = {value};")


def in_scaling(name: str, description: str, guard: str, given: str, value: str) -> Fault:
    """Under `guard`, a channel's result at each `at` is `value`, which may use `mode` and what `given` declares."""
    code = f"""
        int mode = requant->rounding;
        if ({guard}) {{
            for (int64_t at = channel * plane; at < (channel + 1) * plane; at++) {{
                {given}
                result->data[at] = {value};
            }}
            continue;
        }}"""
    return fault_at(name, description, SCALE_CHANNEL, code)


def with_node_field(field: str, fault: Fault) -> Fault:
    """Gives each node a field that starts at zero and lasts from one decode to the next, but not to the next graph."""
    return replace(fault, replacements=(*fault.replacements, (_LAST_NODE_FIELD, f"{_LAST_NODE_FIELD}\n{field}")))


_READ_FROM = """
/* Whether any node from `first` on reads the tensor. */
static bool read_from(const Model *model, size_t first, uint32_t tensor) {
    for (size_t i = first; i < model->node_count; i++)
        if (model->nodes[i].source == tensor) return true;
    return false;
}
"""

# A misspelt name stops the program, since it would otherwise look like a bug that nothing exposes.
_READ_SWITCHES = """
static void read_switches(void) {
    const char *setting = getenv("WHG_BUGS");
    if (!setting) return;
    char *names = strcpy(whg_alloc(strlen(setting) + 1, 1), setting);
    for (char *name = strtok(names, ","); name; name = strtok(NULL, ",")) {
        %s
        fprintf(stderr, "WHG_BUGS: no bug is named %%s\\n", name);
        exit(2);
    }
    free(names);
}
"""


def _support(names: Collection[str]) -> list[Replacement]:
    """The switches, and the facts about a graph that the fast paths need and the plain source does not keep."""
    switches = ", ".join(map(_switch, names))
    cases = "\n".join(f'if (!strcmp(name, "{name}")) {{ {_switch(name)} = true; continue; }}' for name in names)
    additions = {
        '#include "whg_harness.h"': f"#include <assert.h>\n#include <signal.h>\nstatic bool {switches};",
        "uint32_t source, result;": "Interval bounds; /* of the source */",
        "if (!source->defined) return false;": "node->bounds = source->bounds;",
        "/* ---- Decoding ---- */": _READ_FROM + _READ_SWITCHES % cases,
        "int main(void) {": "read_switches();",
    }
    return [(place, f"{place}\n{code}\n") for place, code in additions.items()]


def build(faults: Mapping[str, Fault], folder: Path) -> Path:
    """Compiles the source with every bug planted into `folder`, and returns the program's path."""
    text = SOURCE.read_text()
    changes = {"the switches": _support(faults)} | {name: list(fault.replacements) for name, fault in faults.items()}
    for owner, replacements in changes.items():
        for old, new in replacements:
            if (count := text.count(old)) != 1:
                raise ValueError(f"{owner}: expected {old!r} once in {SOURCE}, but found it {count} times")
            text = text.replace(old, new)

    folder.mkdir(parents=True, exist_ok=True)
    copy, program = folder.resolve() / "whg1.c", folder.resolve() / "whg1"
    copy.write_text(text)
    # A wrong value can leave the bounds proved at load, so later overflow has to be defined.
    subprocess.run(["gcc", "-O2", "-fwrapv", "-I", SOURCE.parent, copy, "-o", program], check=True)
    return program
