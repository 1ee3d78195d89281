"""Which spec the vectors under a path were made with, and whether the one in use may read them."""

from collections.abc import Iterable
from pathlib import Path

from whgfuzz_oracle.spec import BUILT_IN, Spec

from .._core.errors import InputError
from .campaign import CAMPAIGN_ENTRIES, STATE, spec_of_campaign
from .integrity import corpora_in
from .manifest import corpus_of, is_corpus, read_manifest
from .spec_record import SpecRecord, record_of
from .vectors import walk


def _home_of(file: Path) -> Path | None:
    """The corpus or the campaign that the file is a part of."""
    folders = file.absolute().parents[:3]
    campaigns = (
        folder
        for folder in folders
        if (folder / STATE).is_file() and file.absolute().relative_to(folder).parts[0] in CAMPAIGN_ENTRIES
    )
    return corpus_of(file) or next(campaigns, None)


def _record_in(folder: Path) -> SpecRecord | None:
    return read_manifest(folder).spec if is_corpus(folder) else spec_of_campaign(folder)


def recorded_specs(paths: Iterable[Path]) -> dict[Path, SpecRecord | None]:
    """For each corpus and campaign that these paths reach. None stands for the built-in operators."""
    homes: list[Path] = []
    for path in paths:
        homes += filter(None, [_home_of(path)])
        if path.is_dir():
            homes += corpora_in([path])
            homes += [folder for folder, _ in walk(path) if (folder / STATE).is_file()]
    return {home: _record_in(home) for home in homes}


def recorded_numbering(paths: Iterable[Path]) -> Spec:
    """For a command that computes nothing, and so needs only the operators' names."""
    return next((record.numbering() for record in recorded_specs(paths).values() if record), BUILT_IN)


def numbering_of(file: Path, given: Spec) -> Spec:
    """What the op numbers in a vector file stand for. A file that stands alone is taken to follow the given spec."""
    home = _home_of(file)
    if home is None:
        return given
    record = _record_in(home)
    if record is None:
        return given if _only_adds(given) else BUILT_IN
    return given if _reads_alike(record, given) else record.numbering()


def _only_adds(spec: Spec) -> bool:
    return all(spec.by_code.get(code) == listed for code, listed in BUILT_IN.by_code.items())


def _reads_alike(record: SpecRecord, spec: Spec) -> bool:
    """Each recorded number still stands for an operator of the same name."""
    recorded = record.numbering().by_code
    return record.name == spec.name and all(spec.by_code.get(code) == listed for code, listed in recorded.items())


def check_identity(paths: Iterable[Path], spec: Spec) -> list[str]:
    """Raises InputError where the spec would misread the op numbers. Gives notes on lesser differences."""
    given, notes = record_of(spec), []
    for home, record in recorded_specs(paths).items():
        if record == given:
            continue
        if given is None:
            raise InputError(f"{home}: made with {record}; give that file with --spec")
        made = f"{home}: made with {record or 'the built-in operators'}"
        if record is None and _only_adds(spec):
            notes.append(f"{made}, which {given} adds to")
        elif record and _reads_alike(record, spec):
            notes.append(f"{made}, and this is another version of it, with sha256 {spec.sha256[:12]}")
        else:
            advice = "give that spec" if record else "leave out --spec"
            raise InputError(f"{made}, and {given} is another, which may misread its op numbers; {advice}")
    return notes
