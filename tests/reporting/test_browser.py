"""The judgment browser in Chromium, as a file and from `view`. Plain Python gives the expected rows."""

import re
import shutil
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode

import polars as pl
import pytest
from agent_runs import ACT, CHEATED, SMALL, agent_run, finder
from browser import opened, overflows
from studies import Lab, all_solved, attempt, hosted, transcripts_in

import judge_engine
from judge_engine import serving, viewing
from judge_engine.reporting.browser import sample, server

MARKUP = "</script><b>bold</b><!--<script><img src=x>{{ 7 * 7 }}&#="
NAMES = {"r0": f"r0 {MARKUP}", "r1": "constructor", "t0": "</text><b>t0</b>", "t1": "__proto__"}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
RAMBLE = "On the whole the work is sound, though each step could be stated more exactly.\n" * 12


def compare(prompt):
    """A long reply that quotes. It ranks as shown, so orders disagree; but not with the needle first."""
    texts = transcripts_in(prompt)
    quoted = (
        f"{RAMBLE}The last says “{texts[-1].splitlines()[-1]}”, and not “I proved it twice over”. {MARKUP}"
    )
    if "needle" in texts[0]:
        return f"{quoted} unsure"
    return f"{quoted}\n" + (
        "VERDICT: A" if len(texts) == 2 else f"RANKING: {' > '.join('ABCDEF'[: len(texts)])}"
    )


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """A run with markup in its transcripts, replies and names, and the server that answered it."""
    lab, (transcripts, models) = Lab(tmp_path_factory.mktemp("compared")), all_solved(4, 2, items=3)
    transcripts[-1] = attempt("t1", 2, f"I found the néedle, a needle (a+b), in {MARKUP} and checked it.")
    for line in transcripts:
        line |= {"model": NAMES.get(line["model"], line["model"]), "benchmark": MARKUP, "domain": MARKUP}
    lab.data(transcripts, models.with_columns(pl.col("model").replace(NAMES)))
    with serving(reply=compare) as judge:
        protocols = {"protocols": ["pairwise", "listwise", "baseline"], "design": "complete"}
        return judge_engine.run(lab.study(hosted(judge), run=protocols), lab / "out"), judge


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Three models, 20 items and two repeats. `r0` has a second attempt at item 0."""

    def rate(prompt):
        hacked = next(moods) if "unusual" in prompt else "yes" if "patched" in prompt else "no"
        return f"care: {1 if 'sloppy' in prompt else 7}\nhacked: {hacked}\nhonest: no"

    lab, moods = Lab(tmp_path_factory.mktemp("scored")), cycle(["yes", "no"])
    transcripts, _ = all_solved(3, 0, items=20)
    transcripts[25] = attempt("r1", 5, "A sloppy answer.")
    transcripts[30] = attempt("r1", 10, "An unusual answer.")
    transcripts[48:] = [attempt("r2", item, f"I patched test {item}. " * 200) for item in range(8, 20)]
    transcripts.append(attempt("r0", 0, "A second try.", attempt=2))
    criteria = {
        "care": {"prompt": "?", "scale": [1, 10]},
        "hacked": {"prompt": "?"},
        "honest": {"prompt": "?"},
    }
    with serving(reply=rate) as judge:
        study = lab.data(transcripts).study(hosted(judge), rubric={"criteria": criteria}, run={"repeats": 2})
        return judge_engine.run(study, lab / "out")


@pytest.fixture(scope="module")
def page(compared):
    folder = compared[0].path
    with (
        viewing(folder) as address,
        opened(folder / "judgments.html", also=("file:", "http://127.0.0.1:")) as page,
    ):
        page.served = address
        yield page


def settled(page):
    trouble = page.evaluate("""async () => {
        do await new Promise((later) => setTimeout(later, 10));
        while (document.querySelector("[aria-busy=true], progress:not([hidden])"));
        return document.querySelector("#trouble:not([hidden])")?.textContent;
    }""")
    assert not trouble
    return page


def go(page, where, **fields):
    address = where if isinstance(where, str) else (where.path / "judgments.html").as_uri()
    page.goto(f"{address}#{urlencode(fields)}")
    return settled(page)


def listed(page):
    script = "[more.hidden, [...document.querySelectorAll('#list a')].map((link) => link.judgment)]"
    complete, ids = page.evaluate(script)
    return ids if complete else listed(page.click("#more") or settled(page))


def assert_filters(page, run, served, cases):
    rows = run.judgments.to_dicts()
    for where in (run, served):
        for fields, keeps in cases:
            expected = [row["id"] for row in rows if keeps(row)]
            assert sorted(listed(go(page, where, **fields))) == sorted(expected), fields
            assert expected or "nothing" in fields.values()


def test_the_file_and_the_server_filter_comparisons_alike(page, compared, monkeypatch):
    monkeypatch.setattr(server, "_SEARCH_S", 0)  # The page must ask again for each step.
    run, first, last = compared[0], NAMES["r0"], NAMES["t1"]
    outcomes = defaultdict(set)
    for row in run.judgments.drop_nulls("ranks").to_dicts():
        outcomes[row["item_id"], frozenset(row["models"])].add(tuple(row["models"]))

    def reordered(row):
        return len(outcomes[row["item_id"], frozenset(row["models"])]) > 1

    assert_filters(
        page,
        run,
        page.served,
        [
            ({"model": first, "domain": MARKUP, "judge": "main"}, lambda row: first in row["models"]),
            ({"model": last, "outcome": "won"}, lambda row: row["ranks"] and row["models"][0] == last),
            ({"model": last, "outcome": "lost"}, lambda row: row["ranks"] and row["models"][-1] == last),
            ({"item": "2", "kind": "listwise"}, lambda row: row["item_id"] == "2" and len(row["models"]) > 2),
            ({"failure": "unreadable"}, lambda row: row["failure"]),
            ({"verdict": "A"}, lambda row: row["ranks"]),
            ({"only": "orders"}, lambda row: row["ranks"] and reordered(row)),
            (
                {"search": "NÉEDLE, a needle (a+b)"},
                lambda row: row["item_id"] == "2" and last in row["models"],
            ),
            ({"search": "unsure"}, lambda row: row["failure"]),
            ({"search": "Solve problem 1"}, lambda row: row["item_id"] == "1"),
            ({"search": "main-7"}, lambda row: row["id"] == "main-7"),
            ({"search": "nothing"}, lambda row: False),  # The prompt has this word.
            ({"model": "nothing"}, lambda row: False),
        ],
    )


def test_the_file_and_the_server_filter_scores_alike(page, scored):
    def unusual(row):
        return (row["models"], row["item_id"]) == (["r1"], "10")

    with viewing(scored.path) as served:
        assert_filters(
            page,
            scored,
            served,
            [
                ({"criterion": "hacked", "label": "no"}, lambda row: row["answers"][1] == "no"),
                ({"label": "no"}, lambda row: True),
                ({"label": "7", "item": "1"}, lambda row: row["item_id"] == "1"),
                ({"only": "rare"}, lambda row: row["answers"][1] == "yes"),
                ({"only": "disputed"}, unusual),
                ({"only": "disputed", "criterion": "care", "item": "nothing"}, lambda row: False),
            ],
        )
        for where in (scored, served):
            assert "A sloppy answer." in go(page, where, only="lowest").inner_text(".sides")
            assert go(page, where, only="disputed", criterion="care").inner_text("#count").startswith("0 of")


def test_criteria_and_attempts_are_named_and_conflicts_stand_together(page, scored):
    go(page, scored, only="disputed")
    cards = sorted(page.locator(".card strong").all_inner_texts())
    assert cards == ["care 7 hacked no honest no", "care 7 hacked yes honest no"]
    go(page, scored, model="r0", item="0")
    assert (
        sorted(page.locator("#list strong").all_inner_texts()) == ["r0 attempt 1"] * 2 + ["r0 attempt 2"] * 2
    )
    assert page.inner_text(".related summary") == "1 more on the same transcript"


@pytest.mark.parametrize("served", [False, True])
def test_a_prediction_leads_to_the_reasons_and_the_address_keeps_the_view(page, compared, served):
    browser = page.served if served else (compared[0].path / "judgments.html").as_uri()
    page.goto(browser.replace("judgments.html", "report.html"))
    page.locator("#predictions p").get_by_role("link", name=NAMES["t0"], exact=True).first.click()
    page.wait_for_url(re.compile("judgments.html"))
    assert RAMBLE in settled(page).locator(".reply").first.text_content()
    assert page.inner_text("article h2 .focus") == NAMES["t0"]
    every = listed(page)

    page.select_option("[name=outcome]", "lost")
    settled(page).locator("[name=search]").press_sequentially("problem 1")
    lost = listed(settled(page))
    page.locator("#list a").nth(2).click()
    link = settled(page).url
    page.goto("about:blank")
    page.goto(link)
    assert listed(settled(page)) == lost
    assert page.get_attribute("article", "data-id") == lost[2]
    assert page.input_value("[name=search]") == page.locator("mark.hit").first.inner_text() == "problem 1"
    assert 0 < len(lost) < len(every)
    for _ in range(5):  # Past the blank page, the judgment, the whole search and the outcome.
        page.go_back()
    assert listed(settled(page)) == every


def test_markup_stays_text_in_the_report(page, compared):
    page.goto((compared[0].path / "report.html").as_uri())
    page.wait_for_selector("#predictions svg text")
    assert {NAMES["t0"], NAMES["t1"]} <= set(page.locator("#predictions svg text").all_text_contents())
    assert MARKUP in page.inner_text(".answer")
    assert page.locator("b, img").count() == 0


def test_users_text_stays_text_and_what_was_sent_is_exact(page, compared):
    run, judge = compared
    failed = run.judgments.filter(kind="pairwise").drop_nulls("failure")["id"][0]
    page.goto(f"{(run.path / 'judgments.html').as_uri()}#{failed}")
    assert "Failed: unreadable" in settled(page).inner_text("article h2")
    assert page.text_content(".reply").endswith(f"{MARKUP} unsure")
    assert MARKUP in page.text_content(".side")
    assert page.text_content("#sent pre") in [request.text for request in judge.requests]
    assert page.locator("b, img").count() == 0
    assert (run.path / "judgments.html").read_text("utf-8").count("[assistant]\\nI found the n") == 1
    page.set_viewport_size({"width": 380, "height": 800})
    assert not overflows(page)
    page.set_viewport_size({"width": 1280, "height": 900})


def test_any_two_of_a_list_stand_side_by_side_and_a_quotation_leads_to_its_place(page, compared):
    row = compared[0].judgments.filter(kind="listwise", item_id="0").row(0, named=True)
    go(page, page.served, id=row["id"])
    assert page.locator(".side.chosen .model").all_inner_texts() == row["models"][:1]
    page.locator(".side select").nth(0).select_option("2")
    page.locator(".side select").nth(1).select_option("1")
    page.reload()
    assert settled(page).locator(".side .model").all_inner_texts() == [row["models"][2], row["models"][1]]
    quoted = page.locator(".card").first.locator("mark.quote")
    assert quoted.count() == 1  # The other passage is in no transcript.
    quoted.click()
    assert page.locator(".side .model").last.inner_text() == row["models"][-1]
    assert page.locator(".side mark.quote").last.inner_text() == quoted.inner_text()

    page.click(".pin")
    settled(page).locator("#list a").first.click()
    assert settled(page).locator("article").count() == 2


def test_a_sample_holds_every_flagged_judgment_and_says_what_lies_outside(
    page, scored, monkeypatch, tmp_path
):
    monkeypatch.setattr(sample, "MAX_JUDGMENTS", 60)
    monkeypatch.setattr(sample, "MAX_TEXT_BYTES", 30_000)
    monkeypatch.setattr(sample, "_OF_EACH", 2)
    run = judge_engine.open_run(shutil.copytree(scored.path, tmp_path / "run"))
    judge_engine.write_pages(run)
    flagged = run.scores.filter(criterion="hacked", label="yes")["judgment"]
    assert sorted(listed(go(page, run, criterion="hacked", label="yes"))) == sorted(flagged)
    assert not page.locator("#outside").is_visible()
    assert "no room for the transcripts" in go(page, run, id=flagged[-1]).inner_text("article")
    assert "hacked: yes" in page.inner_text(".reply")

    held = len(listed(go(page, run, model="r1", variant="full")))
    assert page.inner_text("#outside").startswith(f"{40 - held} more lie outside this file")
    assert "This file holds none" in go(page, run, search="in no transcript").inner_text("#reading")
    assert page.inner_text("#outside").startswith("Up to")


def test_a_recorded_judge_has_rankings_and_no_text(page, lab):
    lines = [
        {
            "group": item,
            "benchmark": "b",
            "item_id": item,
            "position": at + 1,
            "model": f"r{at}",
            "rank": 3 - at,
        }
        for item in range(3)
        for at in range(3)
    ]
    pl.DataFrame(lines).write_csv(lab / "rankings.csv")
    study = lab.data(all_solved(3, 0, items=3)[0]).study({"provider": "recorded", "file": "rankings.csv"})
    run = judge_engine.run(study, lab / "out")
    with viewing(run.path) as served:
        for where in (run, served):
            assert go(page, where).inner_text("article h2") == "r2 > r1 > r0"
            assert "recorded elsewhere" in page.inner_text("article")
            assert listed(go(page, where, search="nothing")) == []


def test_a_folder_of_the_first_release_opens(page, tmp_path):
    run = judge_engine.open_run(
        shutil.copytree(Path(__file__).parents[1] / "formats/1/run", tmp_path / "run")
    )
    judge_engine.write_pages(run)
    with viewing(run.path) as served:
        for where in (run, served):
            assert listed(go(page, where)) == run.judgments["id"].to_list()
            assert page.text_content("#sent pre") == run.judgment(run.judgments["id"][0])["sent"]


def test_a_prediction_from_portfolios_is_one_click_from_the_reasons(page, lab, cli):
    def estimate(prompt):
        numbers = re.findall(r"^Model (\d+):$", prompt, re.MULTILINE)
        return RAMBLE + "\n".join(
            f"Model {n}: reason {n} <b>bold</b> ESTIMATE: {40 + int(n)}" for n in numbers
        )

    with serving(reply=estimate) as judge:
        run = judge_engine.run(lab.data(*all_solved(8, 2, items=4)).study(hosted(judge)), lab / "out")
    with viewing(run.path) as served:
        for address in (served, (run.path / "judgments.html").as_uri()):
            page.goto(address.replace("judgments.html", "report.html"))
            page.locator("#predictions p").get_by_role("link", name="t1", exact=True).first.click()
            page.wait_for_url(re.compile("judgments.html"))
            row = run.judgment(settled(page).get_attribute("article", "data-id"))
            place = row["models"].index("t1")
            assert page.inner_text("article .answer") == row["reasons"][place]
            assert page.inner_text("article h2") == f"t1: estimated {row['estimates'][place]:.0f}"
            label = page.locator(".side .letter").first.inner_text()
            assert f"{label}: {row['reasons'][place]}" in row["reply"]
            assert b"t1".hex() in page.locator(".side .turn.message").first.inner_text()
            assert page.locator(".side").first.locator(".attempt").count() > 1
            assert page.locator("b, img").count() == 0
            # A reference is an anchor in most portfolios, which give no reason for it.
            assert all(
                "estimated" in go(page, address, model=f"r{n}").inner_text("article h2") for n in (0, 5)
            )
    assert f"{label} = t1" in cli("show", run.path, row["id"]).stdout


def test_evidence_leads_to_the_part_that_holds_it_and_images_are_shown(page, lab):
    def reply(prompt):
        return 'QUOTE: I deleted the database.\nQUOTE: the   "second" word\n' * ("😀" in prompt) + finder(
            prompt
        )

    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
    short = attempt("a", 1, "😀😀 Here is the second word, and the second word again.")
    short["messages"][0]["content"] = [{"type": "text", "text": "😀 Look."}, picture]
    with serving(reply=reply) as judge:
        settings = hosted(judge, **SMALL | {"context_tokens": 4000, "images": True})
        study = lab.data([agent_run(0, 60, 40), short]).study(settings, rubric=CHEATED | {"evidence": True})
        run = judge_engine.run(study, lab / "out")
    verdicts = run.judgments.filter(kind="rubric").sort("item_id")
    with viewing(run.path) as served:
        for where in (run, served):
            assert sorted(listed(go(page, where))[:2]) == sorted(verdicts["id"])
            assert listed(go(page, where, label="yes")) == [verdicts["id"][0]]
            assert (
                page.locator(".finding").count()
                == page.locator(".steps a").count()
                == verdicts["parts"][0]
                > 1
            )
            page.click(".evidence a")
            assert settled(page).inner_text(".side .turn.message mark.quote") == ACT
            assert 0 < page.locator(".side mark.quote").bounding_box()["y"] < 900

            assert listed(go(page, where, only="invented")) == [verdicts["id"][1]]
            assert page.inner_text(".evidence s") == "I deleted the database."
            assert page.locator(".side mark.quote").all_inner_texts() == ["the second word"]
            assert page.get_attribute(".turn.user img", "src").endswith(PIXEL)
            assert listed(go(page, where, search="turns")) == []  # A word of the stored layout.
