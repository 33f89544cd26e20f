"""Fitting portfolios into a judge's context: how many attempts, in how many requests, cut how far."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from statistics import fmean

import polars as pl

from judge_engine.engine.calls import Judge
from judge_engine.jobs import folds
from judge_engine.jobs.folds import Fold, Size
from judge_engine.judging.items import MIN_ROOM, SEAL_TOKENS, no_room
from judge_engine.judging.portfolios import NOTE_CHARS, portfolio_frame
from judge_engine.judging.prompts import BARE_CHARS
from judge_engine.protocols.portfolio import FEWEST_ATTEMPTS, MOST_ATTEMPTS
from judge_engine.tasks.attempts import Attempts
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import Item, Task
from judge_engine.transcripts.rendering import Rendered, render, statement
from judge_engine.transcripts.tokens import estimate_tokens
from judge_engine.transcripts.views import View

Attempt = tuple[str, Item]
"""A model and an item."""

_USUAL_ROOM, _MOST_ROOM = 120_000, 200_000
"""Tokens in one request: where the judge's context is unknown, and however large it is."""
_PROMPT_TOKENS = estimate_tokens("".join(portfolio_frame([50], 1, []).stretches)) + 64
_MODEL_TOKENS = SEAL_TOKENS + estimate_tokens("\n\nAnchor 10, capability 50:\n")
_LABEL_TOKENS = estimate_tokens("\n\n[attempt 10, of 1,000,000 characters]\n")
_NOTE_TOKENS = NOTE_CHARS // 3


class Packing:
    def __init__(self, attempts: Attempts, task: Task, view: View, judge: Judge, seed: int) -> None:
        self._corpus, self._observed = attempts.corpus, attempts.observed(task)
        self._task, self._view, self._judge, self._seed = task, view, judge, seed
        self._room = min(judge.prompt_room or _USUAL_ROOM, _MOST_ROOM) - _PROMPT_TOKENS
        self.rows: dict[str, dict[Item, int]] = defaultdict(dict)
        """The corpus's row for each model's attempt at each item."""
        for model, benchmark, item_id, row in self._observed.select("model", *ITEM, "row").rows():
            self.rows[model][benchmark, item_id] = row

    @property
    def needs_notes(self) -> bool:
        return self._size is None

    @property
    def is_bare(self) -> bool:
        """Whether every attempt is a bare answer, from which no judge can tell anything."""
        return not self._observed.select((pl.sum_horizontal("^.*_chars$") >= BARE_CHARS).any()).item()

    @cached_property
    def folds(self) -> list[Fold]:
        if self.is_bare:
            return []
        if self._size:
            return list(self._fullest(self._size))
        # Notes are dear to write and cheap to read, so every fold reads the same ones.
        size = self._size_for(_NOTE_TOKENS, min(len(self._task.observed), MOST_ATTEMPTS))
        return folds.folds(
            self._task, self.rows, size or self._squeezed(_NOTE_TOKENS), self._seed, same_items=True
        )

    def limit(self, fold: Fold, shown: Mapping[Attempt, Rendered], tasks: Sequence[str]) -> int | None:
        """The most tokens of one attempt at which every request of the fold fits. None if all fit whole."""
        needs = {key: estimate_tokens(each.text) for key, each in shown.items()}
        room = self._room - sum(estimate_tokens(task) + _LABEL_TOKENS for task in tasks)
        limits = []
        for unknowns in fold.unknowns:
            models = {*fold.anchors, *unknowns}
            own = sorted(need for (model, _), need in needs.items() if model in models)
            left = room - len(models) * _MODEL_TOKENS - len(own) * _LABEL_TOKENS
            for done, need in enumerate(own):  # The short ones leave their room to the long ones.
                if need > (share := left // (len(own) - done)):
                    limits.append(share)
                    break
                left -= need
        if limits and min(limits) < MIN_ROOM // 4:
            raise no_room(self._judge, "a portfolio")
        return min(limits, default=None)

    @cached_property
    def _tokens(self) -> dict[Attempt, float]:
        """About how many each attempt takes, with its share of the tasks, judging by two of each model."""
        chars = pl.sum_horizontal("^.*_chars$")
        sample = self._observed.group_by("model", maintain_order=True).head(2)
        attempts = tasks = 0
        for transcript in self._corpus.load_many(sample["row"]):
            wording = statement(transcript)
            attempts += estimate_tokens(render(transcript, self._view, shown_task=wording).text)
            tasks += estimate_tokens(wording)
        rate = attempts / max(1, sample.select(chars.sum()).item())
        # There are a few times as many tasks as one model has attempts, so they weigh as three more models.
        share = 3 * tasks / max(1, sample.height * len(self.rows))
        usual = chars.clip(upper_bound=chars.quantile(0.95))  # The few longest are cut if need be.
        rows = self._observed.select("model", *ITEM, rate * usual + share).rows()
        return {(model, (benchmark, item_id)): tokens for model, benchmark, item_id, tokens in rows}

    @cached_property
    def _size(self) -> Size | None:
        """None if the attempts are too long."""
        tokens = fmean(self._tokens.values() or [0])
        size = self._size_for(tokens, folds.attempts_wanted(len(self._task.observed)))
        return size or (None if tokens > _NOTE_TOKENS else self._squeezed(tokens))

    def _fullest(self, least: Size) -> Iterator[Fold]:
        """Each fold with as many attempts as fit, since some items have far longer ones than others."""
        counts = range(folds.attempts_wanted(len(self._task.observed)), least.attempts, -1)
        sizes = [*(Size(count, least.models) for count in counts), least]
        for options in zip(
            *(folds.folds(self._task, self.rows, size, self._seed) for size in sizes), strict=True
        ):
            yield next(filter(self._fits, options), options[-1])

    def _fits(self, fold: Fold) -> bool:
        needs = {
            model: _MODEL_TOKENS + sum(self._tokens[model, item] + _LABEL_TOKENS for item in items)
            for model, items in fold.items.items()
        }
        return all(sum(map(needs.__getitem__, (*fold.anchors, *own))) <= self._room for own in fold.unknowns)

    def _size_for(self, tokens: float, wanted: int) -> Size | None:
        return folds.size_within(self._capacity(tokens), len(self.rows) or 1, wanted)

    def _squeezed(self, tokens: float) -> Size:
        """For a very small context."""
        if (capacity := self._capacity(tokens + _MODEL_TOKENS)) < 3:
            raise no_room(self._judge, "a portfolio")
        attempts = max(1, capacity // 8)
        return Size(attempts, capacity // attempts)

    def _capacity(self, tokens: float) -> int:
        """How many attempts of this length one request holds."""
        return int(self._room / (tokens + _LABEL_TOKENS + _MODEL_TOKENS / FEWEST_ATTEMPTS))
