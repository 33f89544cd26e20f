"""All that a study names, opened and checked: its logs, its models table and its judges."""

from dataclasses import dataclass
from functools import partial

import polars as pl

from judge_engine.config.reading import ReadSettings
from judge_engine.config.study import Study
from judge_engine.engine.calls import Judge
from judge_engine.engine.cluster import map_files
from judge_engine.judging.recorded import read_rankings
from judge_engine.providers.registry import make_provider
from judge_engine.runs.reader import Run
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import Item
from judge_engine.transcripts.corpus import Corpus, as_read, open_corpus
from judge_engine.transcripts.models import read_models


@dataclass(frozen=True, eq=False)
class Inputs:
    study: Study
    corpus: Corpus
    models: pl.DataFrame | None
    judges: tuple[Judge, ...]
    """Those that can be called. The recorded ones are in `rankings`."""
    rankings: dict[str, pl.DataFrame]
    earlier: Run | None
    """The run that the study extends."""

    @property
    def recorded_items(self) -> set[Item]:
        return {item for rows in self.rankings.values() for item in rows.select(ITEM).unique().rows()}

    @property
    def numbered_before(self) -> int:
        """An extended run keeps the earlier judgments, and numbers its own after them."""
        return self.earlier.summary.planned if self.earlier else 0


def gather(study: Study, earlier: Run | None = None) -> Inputs:
    data = study.data
    live = {name: judge for name, judge in study.judges.items() if judge.provider != "recorded"}
    judges = tuple(Judge(name, make_provider(settings), settings) for name, settings in live.items())
    corpus = data.transcripts
    if isinstance(corpus, Corpus):
        corpus = as_read(corpus, data)
    else:
        reading = ReadSettings(**{name: getattr(data, name) for name in ReadSettings.model_fields})
        workers = partial(map_files, study.run.scheduler) if study.run.scheduler else None
        corpus = open_corpus(corpus, reading, map_files=workers)
    models = None if data.models is None else read_models(data.models)
    rankings = {
        name: read_rankings(judge.file, corpus.index) for name, judge in study.judges.items() if judge.file
    }
    return Inputs(study, corpus, models, judges, rankings, earlier)
