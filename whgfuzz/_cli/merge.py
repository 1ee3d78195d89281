from __future__ import annotations

from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.text import plural
from .._files.manifest import is_corpus
from .._files.protection import protect_from_a_corpus
from .._files.staging import finish_interrupted_move
from .._generate.merge import merge_corpora
from .._report.terminal import corpus_summary, say
from . import options


@click.command("merge")
@options.paths_argument
@options.output_folder_option
@options.config_option
@options.limit_options
def command(paths: tuple[Path, ...], output: Path, scope: Scope, limits: Limits) -> None:
    """Join the shards of a corpus into the bytes of an unsharded run, or fuzz folders into one without duplicates.

    Everything is kept, whatever --config says.
    """
    for path in filter(Path.is_dir, paths):
        finish_interrupted_move(path)
    if all(map(is_corpus, paths)):
        protect_from_a_corpus(paths, output)
        corpus_summary(output, merge_corpora(paths, output))
        return
    from .._files.campaign import is_campaign
    from .._fuzz.merge import merge_findings

    for path in paths:
        if not (is_campaign(path) or is_corpus(path)):
            raise InputError(f"{path}: {'neither a corpus nor a fuzz folder' if path.exists() else 'no such folder'}")
    for path in paths:
        if not is_campaign(path):
            raise InputError(f"{path}: a corpus, which cannot be joined with findings")
    merged = merge_findings(paths, output, limits)
    say("\n".join([*merged.findings, f"{plural(len(merged.findings), 'finding')} in {output}"]))
