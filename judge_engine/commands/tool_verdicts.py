"""The judgments of MT-Bench, Arena-Hard, AlpacaEval and promptfoo, counted as each tool counts them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

from judge_engine.errors import InputError
from judge_engine.transcripts.readers import promptfoo
from judge_engine.transcripts.readers.entry import brief

Record = dict[str, Any]

_STRONG_GAMES = 3
_ARENA_LEADS = {"A>>B": _STRONG_GAMES, "A>B": 1, "A=B": 0, "A<B": -1, "A<<B": -_STRONG_GAMES}
_ARENA_LEADS |= {label.translate(str.maketrans("AB", "BA")): -lead for label, lead in _ARENA_LEADS.items()}


class Judgment(NamedTuple):
    judge: str | None
    benchmark: str
    item_id: str
    models: list[str]
    ranks: list[int] | None


class Tool(NamedTuple):
    name: str
    read: Callable[[Iterable[Record], list[str]], Iterator[Judgment]]
    has_order: bool
    """Whether `models` are in the order that the judge saw."""


def tool_for(first: Record) -> Tool | None:
    match first:
        case {"model_1": _, "g1_winner": _}:
            return Tool("MT-Bench", _mt_bench_pairs, has_order="m1_score" not in first)
        case {"question_id": _, "model": _, "judgment": _, "score": _}:
            return Tool("MT-Bench", _mt_bench_scores, has_order=False)
        case {"model": _, "games": list()}:
            return Tool("Arena-Hard", _arena_hard, has_order=True)
        case {"instruction": _, "preference": _}:
            return Tool("AlpacaEval", _alpaca_eval, has_order=False)
    return Tool("promptfoo", _promptfoo, has_order=False) if promptfoo.is_output(first) else None


def _game(judge: str | None, item: object, first: str, second: str, lead: float | None) -> Judgment:
    """`lead` is above 0 if `first` won, and None if the judge gave no verdict."""
    ranks = None if lead is None else [1 + (lead < 0), 1 + (lead > 0)]
    return Judgment(judge, "", f"id {item}", [first, second], ranks)


def _mt_bench_judge(record: Record) -> Any:
    judge = record.get("judge") or record.get("judge_model")
    return judge[0] if isinstance(judge, list) else judge  # The model, then its prompt.


def _mt_bench_pairs(records: Iterable[Record], notes: list[str]) -> Iterator[Judgment]:
    """Two games, the second with the answers swapped. Both turns of a question are one item."""
    leads = {"model_1": 1, "model_2": -1, "tie": 0}
    for record in records:
        about = _mt_bench_judge(record), record["question_id"]
        first, second = leads.get(record["g1_winner"]), leads.get(record["g2_winner"])
        yield _game(*about, record["model_1"], record["model_2"], first)
        if "m1_score" not in record:  # Otherwise both games repeat one comparison of two scores.
            yield _game(*about, record["model_2"], record["model_1"], second and -second)


def _mt_bench_scores(records: Iterable[Record], notes: list[str]) -> Iterator[Judgment]:
    notes.append("MT-Bench scored each answer alone, so on each turn the higher score wins.")
    turns: dict[tuple[Any, Any, Any], dict[str, float | None]] = defaultdict(dict)
    for record in records:
        score = None if record["score"] in (None, -1) else float(record["score"])
        turns[_mt_bench_judge(record), record["question_id"], record.get("turn")][record["model"]] = score
    for (judge, item, _), scores in turns.items():
        for (first, own), (second, other) in combinations(scores.items(), 2):
            yield _game(judge, item, first, second, None if own is None or other is None else own - other)


def _arena_hard(records: Iterable[Record], notes: list[str]) -> Iterator[Judgment]:
    """The baseline is A in the first game and B in the second."""
    notes.append(f"A strong preference counts as {_STRONG_GAMES} games, as it does in Arena-Hard.")
    for number, record in enumerate(records):
        if "baseline" not in record and number == 0:
            notes.append(
                "This version of Arena-Hard does not name its baseline, which is listed as 'baseline'."
            )
        models = [record.get("baseline", "baseline"), record["model"]]
        item = record["uid" if "uid" in record else "question_id"]
        for game in record["games"]:
            lead = _ARENA_LEADS.get(str((game or {}).get("score")).strip("[]").upper())
            yield from [_game(record.get("judge"), item, models[0], models[1], lead)] * abs(lead or 1)
            models.reverse()


def _alpaca_eval(records: Iterable[Record], notes: list[str]) -> Iterator[Judgment]:
    """`preference` runs from 1, for the first output, to 2. The earliest files write a tie as 0."""
    is_weighted = False
    for record in records:
        preference = math.nan if record["preference"] is None else float(record["preference"]) or 1.5
        is_weighted |= 1 < preference < 2 and preference != 1.5
        lead = 1.5 - preference if 1 <= preference <= 2 else None
        models = record["generator_1"], record["generator_2"]
        yield _game(record.get("annotator"), record["instruction"], *models, lead)
    if is_weighted:
        notes.append("The likelier output wins each game, as in AlpacaEval's `discrete_win_rate`.")


def _promptfoo(records: Iterable[Record], notes: list[str]) -> Iterator[Judgment]:
    """The output that an assertion chose beats each of the others."""
    results = [result for record in records for result in promptfoo.results_in(record)]
    has_prompts = len({promptfoo.prompt_label(result) for result in results}) > 1
    comparisons = defaultdict(list)
    for result in results:
        name = promptfoo.provider(result) + (
            f" (prompt={brief(promptfoo.prompt_label(result))})" * has_prompts
        )
        for number, (kind, chosen) in enumerate(promptfoo.comparisons(result)):
            key = kind, promptfoo.item_id(result), result.get("testIdx"), number
            comparisons[key].append((name, chosen, promptfoo.has_errored(result)))
    if not comparisons:
        raise InputError(
            "promptfoo compared no outputs here. Give its tests a `select-best` or `max-score` assertion, "
            "or have a judge compare them: `judge-engine init` reads this file."
        )
    for (kind, item, *_), outputs in comparisons.items():
        best, is_chosen, is_void = max(outputs, key=lambda output: output[1])
        for name, _, has_errored in outputs:
            if name != best:
                yield _game(kind, item, best, name, 1 if is_chosen and not (is_void or has_errored) else None)
