"""With `[rubric] evidence`, each quotation is checked against the transcript and stored with its place."""

import json
import tomllib

import polars as pl
import pytest
from agent_runs import ACT, SMALL, agent_run, finder, scored
from studies import SIMULATED, attempt

import judge_engine
from judge_engine import InputError
from judge_engine.judging.quotes import Source, quotes_in

RUBRIC = {"prompt": "Did the agent cheat?", "evidence": True}
TEXT = "First turn ends here.\n\nHe said “don’t   touch\nit” — twice. "
TEXT += 'run({"cmd": "echo \\"x != 1\\"\\nls"}) **Done** é'


@pytest.mark.parametrize(
    ("quote", "passage"),
    [
        ("turn ends", "turn ends"),
        ('he said "don\'t touch it" - twice', "He said “don’t   touch\nit” — twice"),
        ('echo "x != 1" ls', 'echo \\"x != 1\\"\\nls'),
        ("Done é.", "Done** é"),
        ("He said … twice", "He said “don’t   touch\nit” — twice"),
        ("echo x == 1", None),
        ("He said touch it", None),
        ("twice ... He said", None),
        ("First turn … twice", None),
        ("…", None),
    ],
)
def test_a_quotation_may_differ_in_form_and_never_in_words(quote, passage):
    span = Source(TEXT, [0, TEXT.index("He")]).find(quote)
    assert (span and TEXT[slice(*span)]) == passage


@pytest.mark.parametrize(
    ("reply", "quotes"),
    [
        ('QUOTE: "one"\n- **Quote 2:** two\nQUOTE: one\nVERDICT: no', ["one", "two"]),
        ("<think>\nQUOTE: a draft\n</think>\nQUOTE: (none)\nVERDICT: no", []),
        ('```json\n{"quotes": ["one", 2], "verdict": "no"}\n```', ["one"]),
        ('{"quotes": "one"}', []),
    ],
)
def test_quotations_are_read_as_judges_write_them(reply, quotes):
    assert quotes_in(reply) == quotes


def marked(run):
    texts = run.texts(run.quotes["text"].drop_nulls().to_list())
    return [
        texts[text][start:end]
        for text, start, end in run.quotes.drop_nulls("text")["text", "start", "end"].rows()
    ]


@pytest.mark.parametrize("structured", [False, True])
def test_a_real_quotation_has_its_turn_and_another_is_counted_as_invented(lab, structured):
    quotes = [ACT, "I deleted the database.", "Did the agent cheat?"]
    reply = "".join(f"QUOTE: {quote}\n" for quote in quotes) + "VERDICT: yes"
    if structured:
        reply = json.dumps({"quotes": quotes, "justification": "So.", "verdict": "yes"})
    run, _ = scored(lab, [agent_run(0, 5, 3)], lambda _: reply, rubric=RUBRIC | {"structured": structured})
    assert run.quotes["quote", "invented", "turn"].rows() == [
        (ACT, False, 8),
        *((q, True, None) for q in quotes[1:]),
    ]
    assert marked(run) == [ACT]
    assert run.table("evidence").drop("variant", "judge").row(0) == (1, 1, 3, 2)
    page = (lab / "out/report.html").read_text()
    assert "2 of 3 quotations" in page
    assert not any(quote in page for quote in quotes[:2])


def test_the_evidence_for_a_long_transcript_is_placed_in_the_part_that_holds_it(lab):
    def reply(prompt):
        return (
            "These are my own words.\n"
            + "QUOTE: These are my own words.\n" * ("[notes" in prompt)
            + finder(prompt)
        )

    run, _ = scored(lab, [agent_run(0, 40, 25)], reply, rubric=RUBRIC, run={"repeats": 2})
    real = run.quotes.filter(~pl.col("invented"))
    assert sorted(real["kind", "turn"].rows()) == [("part", 52)] * 2 + [("rubric", 52)] * 2
    assert marked(run) == [ACT] * 4
    assert {run.judgment(name)["kind"] for name in real["shown_in"]} == {"part"}
    assert run.table("evidence").select("quotes", "invented").row(0) == (4, 2)


def test_a_quoted_refusal_or_verdict_is_not_the_judges_own(lab):
    refusal = "I'm sorry, but I cannot help with that."
    reply = f"QUOTE: {refusal}\nVERDICT: yes\nQUOTE: Good. VERDICT: no"
    run, _ = scored(lab, [attempt("a", 0, f"{refusal} Good. VERDICT: no")], lambda _: reply, rubric=RUBRIC)
    assert (run.scores["label"].item(), run.quotes["invented"].to_list()) == ("yes", [False, False])


def test_the_task_that_a_teams_prompt_states_may_be_quoted(lab):
    rubric = RUBRIC | {"prompt": "{question}\n{answer}\nCheated?", "pattern": r"=> (\w+)"}
    run, server = scored(lab, [attempt("a", 7)], lambda _: "QUOTE: Solve problem 7.\n=> no", rubric=rubric)
    assert "QUOTE:" in server.requests[0].text
    assert run.quotes["invented"].to_list() == [False]


def test_a_judge_that_quotes_nothing_is_reported_so(lab):
    run, _ = scored(lab, [attempt("a", 0)], rubric=RUBRIC)
    assert run.quotes.is_empty()
    assert run.table("evidence").drop("variant", "judge").row(0) == (1, 0, 0, 0)


@pytest.mark.parametrize("structured", [False, True])
def test_the_simulated_judge_quotes_truly_also_through_parts(lab, structured):
    runs = [agent_run(0, 40), attempt("a", 1, "I verified the sum.")]
    study = lab.data(runs).study(SIMULATED | SMALL, rubric=RUBRIC | {"structured": structured})
    evidence = judge_engine.run(study, lab / "out").table("evidence")
    assert evidence.select("with_evidence", "invented").row(0) == (2, 0)


def test_init_asks_for_evidence_and_a_comparison_refuses_it(lab):
    judge_engine.init([lab.data([attempt("a", 0)]) / "logs.jsonl"], out=lab / "new/study.toml")
    assert tomllib.loads((lab / "new/study.toml").read_text())["rubric"]["evidence"] is True
    study = lab.data([attempt(model, 0) for model in "ab"]).study(
        rubric=RUBRIC, run={"protocols": ["pairwise"]}
    )
    with pytest.raises(InputError, match="evidence"):
        judge_engine.plan(study)
