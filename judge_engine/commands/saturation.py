"""The saturation job: two tables in; measures, tidy tables and a page out."""

from pathlib import Path

from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Source, write_csv
from judge_engine.saturation.analysis import Saturation, analyse
from judge_engine.saturation.leaderboard import read_leaderboard
from judge_engine.saturation.settings import SaturationSettings


def track_saturation(
    scores: Source,
    benchmarks: Source,
    settings: SaturationSettings | None = None,
    *,
    out: str | Path | None = None,
) -> Saturation:
    """Which benchmarks are saturated, how fast the rest are going, and when they will get there.

    `scores` has `benchmark, model, date, score`. `benchmarks` has `benchmark` and what is known of `chance`,
    `ceiling`, `test_size` and more. Each is a file or a polars frame. `out` is a folder for the tidy tables
    and `saturation.html`.
    """
    settings = settings or SaturationSettings()
    found, notes = read_leaderboard(scores, benchmarks, settings.today)
    domains = {each.domain.casefold() for each in found if each.domain}
    for domain in settings.domains:
        if domain.casefold() not in domains:
            remedy = suggest(domain, domains) if domains else "Add a domain column to the benchmarks table."
            raise InputError(f"No benchmark has the domain {domain!r}. {remedy}")
    result = analyse(found, settings, notes)
    if out is not None:
        _write(result, Path(out))
    return result


def _write(result: Saturation, folder: Path) -> None:
    from judge_engine.reporting.saturation import write_saturation_page

    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in result.tables().items():
            # The prefix keeps the user's own benchmarks.csv safe when it lies in the same folder.
            write_csv(table, folder / f"saturation_{name}.csv")
        write_saturation_page(result, folder / "saturation.html")
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror or error}. Choose another folder."
        ) from None
