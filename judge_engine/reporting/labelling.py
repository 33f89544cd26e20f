"""The page on which people label a sample. It shows what the judge read, and nothing of what it said."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl
from msgspec import Struct

from judge_engine.analysis.scores import TRANSCRIPT
from judge_engine.config.rubric import RubricSettings
from judge_engine.judging.questions import Criterion
from judge_engine.reporting.browser.records import image_rows
from judge_engine.reporting.page import write_page
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, IMAGES, JUDGMENTS, PART, Frame


class Excerpt(Struct):
    """A transcript or, of a long one, a part."""

    text: str
    images: list[tuple[int, str]]
    """Each one's offset in the text, in JavaScript's units, and its data address."""


class Reading(NamedTuple):
    parts: list[Excerpt]
    prompt: str
    """What stood around the transcript, such as the reference answer."""


def readings(run: Run, transcripts: pl.DataFrame) -> list[Reading]:
    """These transcripts as the first judge was shown them."""
    rows = (
        run.scan(JUDGMENTS)
        .filter(pl.col("parts").is_null() | (pl.col("kind") == PART), variant=FULL, repeat=0)
        .with_columns(
            pl.col("shown").list.first(),
            model=pl.col("models").list.first(),
            attempt=pl.col("attempts").list.first().cast(pl.Int64),
        )
        .select(*TRANSCRIPT, "judge", "part", "frame", "shown", "layout")
        .join(transcripts.lazy(), on=TRANSCRIPT, how="semi")
        .filter(pl.col("judge") == pl.col("judge").min().over(TRANSCRIPT))
        .sort("part")
        .collect()
    )
    texts, layouts = (
        run.texts([*rows["frame"], *rows["shown"]]),
        run.layouts(rows["layout"].drop_nulls().to_list()),
    )

    def excerpt(shown: int, layout: int | None) -> Excerpt:
        opening, _, rest = texts[shown].partition("\n")
        text, images = rest.rpartition("\n")[0], []
        for at, name in [] if layout is None else layouts[layout].images:
            offset = len(text[: at - len(opening) - 1].encode("utf-16-le")) // 2
            images += [(offset, address) for _, address in image_rows([run.path / IMAGES / Path(name).name])]
        return Excerpt(text, images)

    def reading(own: pl.DataFrame) -> Reading:
        frame = msgspec.json.decode(texts[own["frame"][0]], type=Frame)
        return Reading(
            [excerpt(*row) for row in own["shown", "layout"].rows()], frame.around(["[the transcript]"])
        )

    by_transcript = rows.partition_by(TRANSCRIPT, as_dict=True)
    return [reading(by_transcript[name]) for name in transcripts.select(TRANSCRIPT).rows()]


def write_labelling_page(
    path: Path,
    table: pl.DataFrame,
    read: Sequence[Reading],
    rubric: RubricSettings,
    criteria: Sequence[Criterion],
) -> None:
    """The page saves `table`, with the criteria's columns filled in."""
    questions = [rubric.criteria.get(each.name, rubric).prompt for each in criteria]
    head = {
        "columns": table.columns,
        "rows": table.rows(),
        "criteria": [
            # A question with placeholders is read in the prompt, where they are filled.
            msgspec.to_builtins(each) | {"question": "" if "{" in question else question}
            for each, question in zip(criteria, questions, strict=True)
        ],
        "storage": sha256(msgspec.json.encode([criteria, questions, str(path.resolve())])).hexdigest(),
    }
    write_page(
        path,
        "labelling.html",
        title="Label a sample (sensitive)",
        styles=["transcript.css", "labelling.css"],
        scripts=["transcript.js", "labelling.js"],
        data=[head, *read],
    )
