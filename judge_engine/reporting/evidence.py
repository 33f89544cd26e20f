"""Whether the passages that judges quoted are in the transcripts."""

from collections.abc import Iterator

from judge_engine.reporting.claims import Claim
from judge_engine.reporting.outline import Answer, section, table
from judge_engine.reporting.wording import count
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL


def evidence(run: Run) -> Iterator[Answer]:
    if (counts := run.table("evidence")) is None:
        return
    claims = []
    for row in counts.filter(variant=FULL).to_dicts():
        words = (
            f"Judge {row['judge']} quoted a real passage for {row['with_evidence']:,} of "
            f"{count(row['judgments'], 'judgment')}."
        )
        if row["quotes"]:
            words += f" It invented {row['invented']:,} of {count(row['quotes'], 'quotation')}."
        claims.append(Claim("evidence", words, tone="warning" if row["invented"] else "detail"))
    guide = (
        "A quotation counts as invented if the transcript does not have those words. A real one can still be "
        "beside the point. quotes.parquet lists them all."
    )
    columns = {"with_evidence": "With a real passage", "quotes": "Quotations", "invented": "Invented"}
    yield Answer(
        claims, [], [section("The judge's evidence", guide, table(counts, judgments="Judgments", **columns))]
    )
