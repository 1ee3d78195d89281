"""Plants every bug in a copy of the example, and builds it."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .catalogue import FAULTS
from .fault import SWITCH, Substitution, after, before

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = Path("examples/rust")
HARNESS = Path("whgfuzz/_kits/rust/src/whg")

SWITCHES = """
use std::sync::LazyLock;

pub static ON: LazyLock<u64> = LazyLock::new(|| {
    let list = std::env::var_os("WHG_BUGS").unwrap_or_default();
    let mut on = 0;
    for name in list.to_string_lossy().split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let Some(number) = NAMES.iter().position(|known| *known == name) else {
            eprintln!("WHG_BUGS: no bug is named {name:?}");
            std::process::exit(2);
        };
        on |= 1 << number;
    }
    on
});

#[inline(always)]
pub fn is(number: u32) -> bool {
    if *ON & (1 << number) == 0 {
        return false;
    }
    // Keeps the compiler from testing a bug's conditions together with its switch, where feedback would see them.
    std::hint::black_box(());
    true
}
"""

SHARED = (
    before("main.rs", "mod runtime;", "mod planted;\n"),
    after("main.rs", "fn main() -> std::process::ExitCode {", "std::sync::LazyLock::force(&planted::ON);"),
    # A wrong value can lie outside its interval. It should stay a wrong value, and not panic in a later table.
    Substitution(
        "epilogue.rs",
        "results[(*x - first) as usize]",
        "results[(x.wrapping_sub(*first) as usize).min(results.len() - 1)]",
    ),
)


@dataclass(frozen=True)
class Builds:
    plain: Path
    feedback: Path


def build(folder: Path) -> Builds:
    """Builds in `folder`. Unchanged sources are not written again, so cargo's cache there stays good."""
    folder = folder.resolve()
    for name, text in _planted_sources().items():
        path = folder / "source" / name
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    command = ["make", "--silent", "BUILD=../../..", "plain", "feedback"]
    subprocess.run(command, cwd=folder / "source" / EXAMPLE, check=True)
    return Builds(plain=folder / "whg1", feedback=folder / "whg1-feedback")


def _planted_sources() -> dict[Path, str]:
    """Paths are as in the repository, since the example finds the harness by a relative path."""
    paths = [ROOT / EXAMPLE / name for name in ("Makefile", "Cargo.toml", "Cargo.lock")]
    paths += [*(ROOT / EXAMPLE / "src").rglob("*.rs"), *(ROOT / HARNESS).rglob("*.rs")]
    sources = {path.relative_to(ROOT): path.read_text(encoding="utf-8") for path in paths}
    for substitution in SHARED:
        _substitute(sources, "the shared changes", substitution)
    for number, fault in enumerate(FAULTS.values()):
        for file, old, new in fault.substitutions:
            numbered = new.replace(SWITCH, f"crate::planted::is({number})")
            _substitute(sources, fault.name, Substitution(file, old, numbered))
    names = f"const NAMES: [&str; {len(FAULTS)}] = {json.dumps(list(FAULTS))};\n"
    sources[EXAMPLE / "src/planted.rs"] = names + SWITCHES
    return sources


def _substitute(sources: dict[Path, str], owner: str, substitution: Substitution) -> None:
    path = EXAMPLE / "src" / substitution.file
    count = sources.get(path, "").count(substitution.old)
    if count != 1:
        raise ValueError(f"{owner}: {substitution.old!r} must occur once in {path}, but occurs {count} times")
    sources[path] = sources[path].replace(substitution.old, substitution.new)
