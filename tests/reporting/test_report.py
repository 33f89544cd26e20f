"""report.html, from real runs."""

import html
import math
import re
from xml.etree import ElementTree

import polars as pl
import pytest
from browser import opened, overflows
from msgspec.structs import replace
from studies import PRICE, SIMULATED, Lab, all_solved, attempt, hosted

import judge_engine
from judge_engine import serving
from judge_engine.reporting.notices import cost_label
from judge_engine.reporting.outline import Section
from judge_engine.reporting.report import outline
from judge_engine.reporting.wording import chance, without_folders
from judge_engine.runs.notes import Note
from judge_engine.simulation.corpus import generate
from judge_engine.simulation.service import Scripted

PAIRS = {"protocols": ["baseline", "pairwise"], "design": "complete"}


def words(run):
    """All that a reader can see, with every fold open."""
    page = re.sub(r"<(script|style)\b.*?</\1>", "", (run.path / "report.html").read_text("utf-8"), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


@pytest.fixture(scope="module")
def backtest(tmp_path_factory):
    lab, corpus = Lab(tmp_path_factory.mktemp("backtest")), generate(models=16, items=80)
    study = lab.data(corpus.transcripts, corpus.models).study(
        judges={
            "main": SIMULATED | {"price": PRICE},
            "other": SIMULATED | {"model": "sim:first=3,unreadable=0.2"},
        },
        task={"period": "2024-H2", "items": 10},
        run={"max_unusable": 0.5},
        experiments={
            "remove": ["reasoning"],
            "items": [5],
            "references": [2, 4],
            "shuffled_labels": True,
            "transfer": True,
            "groups": ["above_best"],
            "draws": 2,
        },
    )
    return judge_engine.run(study, lab / "out")


def test_a_backtest_opens_with_its_error_and_draws_every_chart(backtest):
    rows = backtest.predictions.filter(variant="full", protocol="combined", judge="chosen")
    miss = math.sqrt(((rows["prediction"] - rows["truth"]) ** 2).mean())
    inside = rows["truth"].is_between(rows["low"], rows["high"]).sum()
    with opened(backtest.path / "report.html", width=380) as page:
        assert page.locator(".notice").first.inner_text().startswith("Simulation.")
        assert f"8 models, predictions typically miss by {miss:.2f}." in page.locator(".opening").inner_text()
        assert f"{inside} of {rows.height}" in page.locator(".figures").inner_text()
        assert page.locator("h2").all_inner_texts() == [
            *("Predictions", "Predicted against true", "Protocols against the baselines", "Ablations"),
            *(
                "Cost against accuracy",
                "The judges compared",
                "Sweeps and controls",
                "Kinds of model",
                "Not computed",
                "The judge",
            ),
            *("Failures", "Spending", "Your benchmarks", "The transcripts", "Method and settings"),
        ]
        page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
        assert "come from main" in page.locator("#the-judges-compared").inner_text()
        assert "references:2" in page.locator("#not-computed").inner_text()
        assert "Judge other favours transcripts shown earlier" in page.locator("#the-judge").inner_text()
        assert not overflows(page)


def test_charts_are_valid_altair_and_save_for_a_paper(backtest, lab, cli):
    charts = judge_engine.report_charts(backtest)  # Altair checks each against Vega-Lite's schema.
    assert {"predictions-maths-2024-h2", "ablations", "fewer-items", "shuffled-names"} <= charts.keys()
    assert charts["protocols"].properties(title="Mine").to_dict()["title"] == "Mine"

    run = judge_engine.run(lab.data(*all_solved(4, 2, items=3)).study(), lab / "out")
    cli("report", run.path, "--charts", "svg")
    drawing = ElementTree.parse(run.path / "charts/predictions.svg")
    assert {"t0", "t1", "Capability"} <= {node.text for node in drawing.iter()}


def test_nothing_private_is_in_a_report_of_a_stopped_run(lab):
    transcripts, models = all_solved(4, 2, items=2)
    transcripts[0] = attempt("r0", 0, "I worked it through with the PRIVATE transcript's method.")
    script = [None] * 20 + [Scripted(401, "PRIVATE words of the provider", "invalid_api_key")] * 50
    with serving(script=script, reply=lambda prompt: "PRIVATE reasons.\nVERDICT: A") as server:
        extras = {"extra_headers": {"X-Team": "PRIVATE"}, "extra_body": {"user": "PRIVATE"}}
        judge = hosted(server, model="/srv/PRIVATE/judge-7b", concurrency=1, **extras)
        run = judge_engine.run(lab.data(transcripts, models).study(judge, run=PAIRS), lab / "out")
    assert "PRIVATE" in " ".join(run.summary.reasons)
    page = (run.path / "report.html").read_text("utf-8")
    assert not [secret for secret in ("PRIVATE", str(lab.folder), server.url) if secret in page]
    assert all(
        phrase in words(run) for phrase in ("Partial run.", "20 are usable", "Simulation.", "judge-7b")
    )


def test_a_shared_reply_is_paid_once_and_a_second_run_is_all_saving(lab):
    transcripts, models = all_solved(4, 2, items=2)
    with serving() as server:
        judge = hosted(server, price={"input": 1000.0, "output": 4000.0})
        # With no tools to remove, the variant's requests are the same as the full view's.
        study = lab.data(transcripts, models).study(judge, run=PAIRS, experiments={"remove": ["tools"]})
        first, second = (judge_engine.run(study, lab / name) for name in ("first", "second"))
    bill = (server.billed.input + 4 * server.billed.output) / 1000
    assert first.judgments.height == 2 * server.calls
    assert f"billed ${bill:.2f}. The cache saved about ${bill:.2f}" in words(first)
    assert f"billed $0.00. The cache saved about ${2 * bill:.2f}" in words(second)
    assert f"${bill:.2f} from an empty cache" in words(second)
    for run in (first, second):
        assert f"main {server.calls} {bill:.4f} {server.billed.input:,} " in words(run)


def test_batches_report_their_saving(lab):
    with serving() as server:
        judge = hosted(server, batch=True, price={"input": 1000.0, "output": 4000.0})
        run = judge_engine.run(lab.data(*all_solved(3, 1)).study(judge, run=PAIRS), lab / "out")
    half = (server.billed.input + 4 * server.billed.output) / 2000
    assert f"12 replies came in batches, which at half price saved about ${half:.2f}." in words(run)


def test_a_pilot_says_so_and_an_unknown_price_is_never_zero(lab):
    with serving() as server:
        judge = {"provider": "openai", "model": "sim", "base_url": server.url}
        run = judge_engine.run(lab.data(*all_solved(4, 2)).study(judge, run=PAIRS), lab / "out", pilot=3)
    assert all(phrase in words(run) for phrase in ("Pilot.", "3 are usable", "price unknown", "no result"))
    assert "$" not in words(run)


@pytest.mark.parametrize(
    ("run", "phrase"),
    [({"budget_usd": 0}, "It stopped at its budget."), ({"protocols": ["baseline"]}, "typically miss")],
)
def test_a_run_without_judgments_has_a_report(lab, run, phrase):
    study = lab.data(*all_solved(4, 2)).study(SIMULATED | {"price": PRICE}, run=run)
    assert phrase in words(judge_engine.run(study, lab / "out"))


def test_cut_text_withheld_reasoning_and_cautions_are_told(lab):
    transcripts, models = all_solved(4, 2)
    transcripts[-1] = attempt("t1", 0, "One more step that I checked with care. " * 2000)
    transcripts[0]["messages"][1]["reasoning"] = "Let me think about this problem for a while."
    models = models.with_columns(reasoning=pl.col("model").is_in(["r0", "r1"]))
    judge = SIMULATED | {"context_tokens": 6000, "max_output_tokens": 500}
    study = lab.data(transcripts, models).study(judge, run=PAIRS)
    share, run = judge_engine.plan(study).cut["t1"], judge_engine.run(study, lab / "out")
    assert f"for 1 model, and most for t1: {share:.1%} of it." in words(run)
    assert "Reasoning left out." in words(run)
    assert "Weak signal The references do not confirm that the evidence" in words(run)


def test_a_leaderboard_of_a_hundred_models_has_a_legible_row_for_each(lab):
    corpus = generate(models=100, items=4, domains=("maths",))
    run = judge_engine.run(lab.data(corpus.transcripts).study(), lab / "out")
    with opened(run.path / "report.html") as page:
        assert (
            page.locator(".answer")
            .inner_text()
            .startswith(f"{run.leaderboard['model'][0]} ranks first of 100")
        )
        boxes = page.locator("#leaderboard svg .role-axis-label text").evaluate_all(
            "(labels) => labels.map((label) => [label.textContent, label.getBoundingClientRect().toJSON()])"
        )
    rows = [box for model in run.leaderboard["model"] for name, box in boxes if name == model]
    assert len(rows) == 100
    assert all(rows[n]["bottom"] <= rows[n + 1]["top"] for n in range(99))


def test_a_ranked_view_is_set_beside_the_full_text_of_the_same_groups(lab):
    def reply(prompt):
        return "unsure" if "problem 0" in prompt and "musing" not in prompt else "VERDICT: A"

    transcripts, _ = all_solved(3, 0, items=4)
    for line in transcripts:
        line["messages"][1]["reasoning"] = "Some musing."
    with serving(reply=reply) as server:
        settings = {"protocols": ["pairwise"], "max_unusable": 0.5}
        study = lab.data(transcripts).study(
            hosted(server), run=settings, experiments={"remove": ["reasoning"]}
        )
        run = judge_engine.run(study, lab / "out")
    (drawn,) = next(part for part in outline(run).sections if part.title == "Ablations").charts()
    full = {row["name"]: row["value"] for row in drawn.plot["data"]["values"] if row["series"] == "Full text"}
    assert len(drawn.plot["data"]["values"]) == 6
    assert full == dict(run.leaderboard.filter(variant="full:shared").select("model", "strength").rows())


def test_a_panel_on_every_kind_of_criterion(lab):
    corpus = generate(models=8, items=4, domains=("maths",))
    criteria = {
        "care": {"prompt": "How careful?", "scale": [1, 5]},
        "checked": {"prompt": "Did it check?"},
        "style": {"prompt": "Which style?", "labels": ["terse", "wordy"]},
    }
    judges = {"one": SIMULATED, "two": SIMULATED | {"model": "sim:noise=2"}}
    study = lab.data(corpus.transcripts).study(
        judges=judges, rubric={"criteria": criteria}, experiments={"remove": ["reasoning"]}
    )
    run = judge_engine.run(study, lab / "out")
    care = run.scores.filter(variant="full", criterion="care").group_by("model").agg(pl.col("score").mean())
    with opened(run.path / "report.html") as page:
        answers = page.locator(".answer").all_inner_texts()
        assert [answer.partition(":")[0] for answer in answers[:3]] == list(criteria)
        assert f"from {care['score'].min():.2f} " in answers[0]
        assert f"to {care['score'].max():.2f} " in answers[0]
        assert f"Transcripts scored\n{len(corpus.transcripts)}\n" in page.locator(".figures").inner_text()
        assert page.locator("#ablations figure").count() == 3
        assert page.locator("#agreement tbody tr").count() == 6


def test_trusted_labels_correct_the_answer(lab):
    corpus = generate(models=8, items=35, domains=("maths",))
    corpus.labels.write_csv(lab / "labels.csv")
    rubric = {
        "prompt": "How careful?",
        "scale": [1, 10],
        "trusted_labels": "labels.csv",
        "labels_are_random": True,
    }
    run = judge_engine.run(lab.data(corpus.transcripts).study(rubric=rubric), lab / "out")
    assert f"gives {run.scores['score'].mean():.2f}. Corrected by {corpus.labels.height} trusted" in words(
        run
    )


def test_the_terminal_gives_corrected_means_and_labels_keep_the_rubrics_order(lab, cli):
    corpus = generate(models=8, items=35, domains=("maths",))
    corpus.labels.write_csv(lab / "labels.csv")
    lab.data(corpus.transcripts)
    rubric = {
        "prompt": "How careful?",
        "scale": [1, 10],
        "trusted_labels": "labels.csv",
        "labels_are_random": True,
    }
    printed = cli("run", lab.study(rubric=rubric), "--out", lab / "scale").stdout
    whole = judge_engine.open_run(lab / "scale").table("corrected_means").filter(pl.col("model").is_null())
    assert re.search(rf"Corrected by trusted labels.* all +{whole['mean'][0]:.3f}", printed, re.S)

    labels = ["thorough", "mixed", "hasty"]
    run = judge_engine.run(lab.study(rubric={"prompt": "How?", "labels": labels}), lab / "labels")
    drawn = judge_engine.report_charts(run)["scores-by-model"].to_dict()
    assert drawn["layer"][0]["encoding"]["color"]["scale"]["domain"] == labels


def test_a_caution_stands_under_the_task_that_it_concerns(backtest):
    targets = backtest.table("answer").filter(role="target")
    tasks = [part for part in outline(backtest).sections[0].parts if isinstance(part, Section)]
    for (domain,), own in targets.group_by("domain"):
        (task,) = [part for part in tasks if part.title.startswith(domain)]
        told = {
            model: address
            for part in task.parts[2:]
            for links in part.models.values()
            for model, address in links.addresses.items()
        }
        assert told.keys() == set(own.drop_nulls("flag")["model"])
        assert all(f"model={model}&domain={domain}" in address for model, address in told.items())


def test_money_is_not_pretend_where_embeddings_are_real(backtest):
    manifest = backtest.manifest
    embedded = replace(manifest, study=manifest.study | {"embeddings": {"provider": "openai"}})
    assert cost_label(manifest) == "Pretend cost"
    assert cost_label(embedded) == cost_label(replace(embedded, judges={})) == "Cost"


def test_an_error_model_that_cannot_be_fitted_says_why(lab):
    run = judge_engine.run(lab.data(*all_solved(4, 2)).study(), lab / "out")
    run.summary.typed_notes.append(Note("It needs NumPyro.", "error_model"))
    judge_engine.write_pages(run)
    assert "could not be fitted. It needs NumPyro." in words(run)


def test_a_pilot_prints_the_end_of_a_long_reply_without_spaces(lab, cli):
    with serving(reply=lambda prompt: "理由" * 1000 + "\nVERDICT: A") as server:
        study = lab.data(*all_solved(4, 2)).study(hosted(server), run=PAIRS)
        printed = cli("run", study, "--out", lab / "out", "--pilot", 2, "--yes").stdout
    assert "理由\n    VERDICT: A" in printed and printed.count("理由") < 1000


def test_a_moved_folder_is_all_that_a_report_needs(lab):
    run = judge_engine.run(lab.data(*all_solved(4, 2)).study(), lab / "out")
    before = words(run)
    (lab / "logs.jsonl").unlink()
    (run.path / "report.html").unlink()
    moved = judge_engine.open_run(run.path.rename(lab / "moved [1]"))
    judge_engine.write_pages(moved)
    assert words(moved) == before


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("such as /home/ann b/logs/a.json.", "such as a.json."),
        (r"in C:\Users\ann\a.eval and '/srv/x/b'", "in a.eval and 'b'"),
        ("meta-llama/Llama-3/v2 and 1/2", "meta-llama/Llama-3/v2 and 1/2"),
    ],
)
def test_absolute_paths_lose_their_folders(text, shown):
    assert without_folders(text) == shown


def test_a_chance_is_never_rounded_to_a_certainty():
    assert [chance(p) for p in (0.004, 0.5, 0.996)] == ["under 1%", "50%", "over 99%"]


def test_the_opening_names_a_target_that_failed_most_easy_items(tmp_path):
    transcripts, models = all_solved(4, 2, items=10)
    for line in transcripts:
        line["correct"] = line["model"] != "t1" or line["item_id"] < "3"
    run = judge_engine.run(Lab(tmp_path).data(transcripts, models).study(), tmp_path / "out")
    opening, _, rest = words(run).partition("Each line is a 95% interval")
    assert ". t1 solved far fewer of the easy items than any reference." in opening
    assert "Low accuracy Solved far fewer" in rest
