"""The files of a run folder, and their schemas."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, Literal, Self

import polars as pl
from msgspec import Struct, field
from msgspec.structs import replace

from judge_engine.runs.notes import Note, NoteKind

FORMAT_VERSION = 2

MANIFEST = "manifest.json"
SUMMARY = "summary.json"
JUDGMENTS = "judgments.parquet"
TEXTS = "texts.parquet"
SCORES = "scores.parquet"
QUOTES = "quotes.parquet"
IMAGES = "sent_images"
PREDICTIONS = "predictions.csv"
LEADERBOARD = "leaderboard.csv"
REPORT = "report.html"
BROWSER = "judgments.html"
LEDGER = "ledger.json"
TABLES = "tables"
SAMPLE = "sample"
"""Holds what `sample` wrote. It is no result, so a rerun leaves it."""
DRAW = f"{SAMPLE}/draw.parquet"
PARTIAL = "partial"
"""Holds the results of the latest run, if they are less complete than the folder's own."""
RESULTS = (PREDICTIONS, LEADERBOARD, SCORES, QUOTES, REPORT, BROWSER)

SIMULATED = " (simulated)"
"""How the simulated server's answering models end, so that a rehearsal cannot pass for a real run."""


FULL = "full"
"""The variant that no experiment has changed."""
SHARED = "full:shared"
"""The full view, on only the judgments that every ablation has too."""
PANEL = "panel"
"""In the Score job, the mean of several judges."""
CHOSEN, ENSEMBLE = "chosen", "ensemble"
"""With several judges: the one that predicts the references best, and the mean of all."""
PART, MERGE = "part", "merge"
"""The kinds of the steps toward a score: reading one part of a transcript, and condensing such findings."""
IS_STEP = pl.col("kind").is_in([PART, MERGE])
READING = ("judge", "variant", "domain", "group", "repeat")
"""The columns that a score shares with its steps."""

PREDICTION_COLUMNS = (
    *("domain", "period", "variant", "judge", "protocol", "model"),
    *("prediction", "low", "high", "truth", "flag"),
)
TOKEN_COLUMNS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")

VERDICT_SCHEMA = pl.Schema(
    {
        "ranks": pl.List(pl.Int8()),
        "score": pl.Float64(),
        "answers": pl.List(pl.String()),
        **dict.fromkeys(("anchors", "estimates"), pl.List(pl.Float64())),
        "reasons": pl.List(pl.String()),
        "verdict": pl.String(),
    }
)
JUDGMENT_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("id", "domain", "period", "variant", "judge", "kind"), pl.String()),
        "group": pl.Int64(),
        "repeat": pl.Int32(),
        **dict.fromkeys(("benchmark", "item_id"), pl.String()),
        "models": pl.List(pl.String()),
        **dict.fromkeys(("attempts", "chars", "cut_chars"), pl.List(pl.Int32())),
        **VERDICT_SCHEMA,
        **dict.fromkeys(("failure", "detail", "reply", "answered_by"), pl.String()),
        **dict.fromkeys((*TOKEN_COLUMNS, "reasoning_tokens"), pl.Int64()),
        "cost_usd": pl.Float64(),
        **dict.fromkeys(("batch", "cached"), pl.Boolean()),
        "key": pl.String(),
        "frame": pl.Int64(),
        "shown": pl.List(pl.Int64()),
        "layout": pl.Int64(),
        **dict.fromkeys(("part", "parts"), pl.Int32()),
    }
)
TEXT_SCHEMA = pl.Schema({"id": pl.Int64(), "text": pl.String()})
QUOTE_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(
            ("judgment", "kind", "variant", "judge", "model", "benchmark", "item_id"), pl.String()
        ),
        "attempt": pl.Int64(),
        "quote": pl.String(),
        "invented": pl.Boolean(),
        "shown_in": pl.String(),
        **dict.fromkeys(("turn", "text", "start", "end"), pl.Int64()),
    }
)

Status = Literal["complete", "incomplete", "over_budget", "interrupted"]
JobName = Literal["backtest", "predict", "rank", "score"]


class Frame(Struct, frozen=True, gc=False):
    """A request without its transcripts. Stored as JSON among the texts."""

    stretches: list[str]
    """What stands before, between and after the transcripts."""
    schema: dict[str, Any] | None = None

    def around(self, transcripts: list[str]) -> str:
        return "".join(chain.from_iterable(zip(self.stretches, [*transcripts, ""], strict=True)))


class Layout(Struct, frozen=True, gc=False):
    """What stands where in a shown transcript, by offsets in characters. Stored as JSON among the texts."""

    turns: list[tuple[int, int]]
    """Where each turn starts, and its index in the transcript's messages."""
    images: list[tuple[int, str]]
    """Where each image was sent, which is the end of its placeholder, and its file in `IMAGES`."""


class Summary(Struct, kw_only=True):
    status: Status = "incomplete"
    judged: int = 0
    """Usable judgments."""
    failed: dict[str, int] = field(default_factory=dict)
    """Unusable judgments, by kind."""
    planned: int = 0
    """Judgments in the design, including any that the run did not reach."""
    total_cost_usd: float | None = None
    """Over all resumes of this folder. None when a judge's price is unknown."""
    calls: int = 0
    cached: int = 0
    cost_usd: float | None = None
    estimated_usd: float = 0.0
    """The part of `cost_usd` that no provider reported: replies that were lost, or came without usage."""
    total_estimated_usd: float = 0.0
    """The same part of `total_cost_usd`, with the reservations of open batches and killed runs."""
    reasons: list[str] = field(default_factory=list)
    """Why the run is not complete. They may quote a provider, who may quote a request."""
    notes: list[str] = field(default_factory=list)
    """What was left out, decided by a rule or could not be computed."""
    typed_notes: list[Note] = field(default_factory=list)
    """The reasons and the notes, each with its kind."""

    def saying(self, *, reasons: Iterable[Note], notes: Iterable[Note] = ()) -> Self:
        reasons, notes = list(dict.fromkeys(reasons)), list(dict.fromkeys(notes))
        texts = {"reasons": [each.text for each in reasons], "notes": [each.text for each in notes]}
        return replace(self, **texts, typed_notes=reasons + notes)

    def of_kind(self, *kinds: NoteKind) -> list[Note]:
        return [note for note in self.typed_notes if note.kind in kinds]


class JudgeRecord(Struct, frozen=True):
    provider: str
    model: str
    host: str | None
    simulated: bool


class Manifest(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    job: JobName
    protocols: list[str] = field(default_factory=list)
    headline: str
    """The protocol whose predictions are the answer. It is fixed before any result is seen."""
    headline_judge: str
    judges: dict[str, JudgeRecord]
    models: list[str]
    """Every model in the logs."""
    newcomers: list[str] = field(default_factory=list)
    """The targets that this run adds to the one that it extends."""
    without_reasoning: list[str]
    """The tasks, as "domain period", that show no model's reasoning because some models withheld theirs."""
    study: dict[str, Any]
    tasks: list[dict[str, Any]]
    identity: dict[str, str]
    """Hashes of what was read from the user's files."""
    seed: int
    versions: dict[str, str]


def lone_criterion(scale: object) -> str:
    """The name under which a rubric without named criteria stores its answer."""
    return "score" if scale else "verdict"
