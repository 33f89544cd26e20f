import csv
import gzip
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judge_engine.errors import InputError
from judge_engine.io.tables import Column, read_table, write_csv

COLUMNS = {
    "model": Column("text", aliases=("name",)),
    "release_date": Column("date"),
    "score": Column("number", nullable=True),
    "items": Column("integer", required=False),
    "open": Column("flag", required=False),
}
CLEAN = "model,release_date,score,items,open\n007,2025-04-03,0.5,1200,true\nNA,2024-12-25,-1.25,,false\n"
ROWS = [("007", date(2025, 4, 3), 0.5, 1200, True), ("NA", date(2024, 12, 25), -1.25, None, False)]


@pytest.fixture
def read(tmp_path):
    def read(content, columns=COLUMNS, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, columns, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN + CLEAN.splitlines()[0],
        "Our models, by score\n\n" + CLEAN,
        'Models for 5" screens\n"Note:\nname,release date,score,items,open"\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("model,release_date", "NAME,Release Date").replace("true", "YES").replace("false", "0"),
        CLEAN.replace("1200", '"1,200"').replace("0.5", "50%").replace("-1.25,", "−1.25,N/A"),
        CLEAN.replace("2025-04-03", "03/04/2025").replace("2024-12-25", "25/12/2024"),
        CLEAN.replace("2025-04-03", "4/3/25").replace("2024-12-25", "12/25/24 1:05 PM"),
        CLEAN.replace("2025-04-03", "03.04.2025").replace("2024-12-25", "2024-12-25T23:59:00-08:00"),
        CLEAN.replace("2025-04-03", '"April 3rd, 2025"').replace("2024-12-25", "25-Dec-24"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, content):
    assert read(content).drop("line").rows() == ROWS


def test_gzip_parquet_and_frames_give_the_same(read, tmp_path):
    frame = read(gzip.compress(CLEAN.encode()), name="table.csv.gz").drop("line")
    frame.write_parquet(tmp_path / "table[1].parquet")
    assert frame.rows() == ROWS
    assert read_table(frame, COLUMNS).drop("line").equals(frame)
    assert read_table(tmp_path / "table[1].parquet", COLUMNS).drop("line").equals(frame)


def test_lines_count_titles_blank_rows_and_line_breaks_in_cells(read):
    table = read('Title\nmodel,note\n\na,"x\ny"\nb,007\n', dict.fromkeys(["model", "note"], Column("text")))
    assert table.rows() == [("a", "x\ny", 4), ("b", "007", 6)]


def test_a_header_alone_gives_typed_empty_columns(read):
    table = read("model,release_date,score\n")
    assert table.is_empty()
    assert table.dtypes == [pl.String, pl.Date, pl.Float64, pl.Int64, pl.Boolean, pl.Int64]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2025-04-03", "03/04/2025"), "line 2: release_date is '03/04/2025'.*year-month-day"),
        (CLEAN.replace("2025-04-03", "2025-02-30"), "line 2: release_date is '2025-02-30'"),
        ("model;release_date;score\na;2025-01-01;1,234\n", "line 2: score is '1,234'.*decimal point"),
        ("model;release_date;score\na;2025-01-01;0,5\nb;2025-01-01;1.234\n", "line 3: score is '1.234'"),
        ("model;release_date;score;items\na;2025-01-01;1;1.000\n", "line 2: items is '1.000'"),
        (CLEAN.replace("0.5", "inf"), "line 2: score is 'inf'"),
        (CLEAN.replace("1200", "1.5"), "line 2: items.*whole number"),
        (CLEAN.replace("false", "maybe"), "line 3: open is 'maybe'.*true or false"),
        (CLEAN.replace("007", " "), "line 2: model is empty"),
        (CLEAN[:-10], "line 3: the row has 3 cells.*cut short"),
        (CLEAN.replace("0.5", "0,5"), "line 2: the row has 6 cells"),
        (CLEAN.replace("NA", '"NA'), "line 3.*quotation mark"),
        (CLEAN.replace("score", "scor"), "no column 'score'.*scor,"),
        (CLEAN.replace("items", "Score"), "two columns for 'score'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "is empty"),
        ("\n\n", "is empty"),
    ],
)
def test_a_refusal_names_the_place_and_the_fix(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_cut_or_absent_file_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="cut short"):
        read(gzip.compress(CLEAN.encode())[:-6], name="table.csv.gz")
    with pytest.raises(InputError, match="cut short"):
        read(b"PAR1 and no more of it", name="table.parquet")
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "absent.csv", COLUMNS)


def test_formulas_are_inert_and_numbers_stay_numbers(tmp_path):
    write_csv(pl.DataFrame({"=name": ["=1+1", "@x", "-a", "+b", "plain"], "n": -1.5}), tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [["'=name", "n"], *([name, "-1.5"] for name in ["'=1+1", "'@x", "'-a", "'+b", "plain"])]
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


@given(st.lists(st.text("'=+-@1a,;\"\n ").map(str.strip).filter(bool), min_size=1))
def test_names_are_read_back_as_they_were(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    write_csv(pl.DataFrame({"model": names}), path)
    assert read_table(path, {"model": Column("text")})["model"].to_list() == names


def test_a_table_that_expands_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match=r"t\.csv\.gz: it decompresses to over 500 times"):
        read(gzip.compress(CLEAN.encode() + b" " * (17 << 20)), name="t.csv.gz")


def test_only_the_columns_asked_for_need_plain_values():
    frame = pl.DataFrame({"model": ["a"], "took": [timedelta(1)], "image": [b"\xff"]})
    assert read_table(frame, {"model": Column("text")}).rows() == [("a", 1)]
    with pytest.raises(InputError, match="'took' holds Duration"):
        read_table(frame, {"took": Column("number")})
