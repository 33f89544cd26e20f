"""Embedded images reach the judge in the Score job, and are counted wherever they do not."""

from base64 import b64encode
from pathlib import Path

import pytest
from studies import PRICE, SIMULATED, attempt, hosted, png

import judge_engine
from judge_engine import serving
from judge_engine.cli.show import show

RUBRIC = {"prompt": "Is the chart described truly?"}
SEEING = {"model": "gpt-4o", "context_tokens": 128_000}


def looking_at(item, *images, model="a"):
    blocks = [
        block
        for n, data in enumerate(images)
        for block in (
            {"type": "text", "text": f"Chart {n}:"},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(data).decode()}"}},
        )
    ]
    messages = [{"role": "user", "content": "Describe them."}, {"role": "tool", "content": blocks}]
    return attempt(model, item, messages=[*messages, {"role": "assistant", "content": "They rise steadily."}])


@pytest.mark.parametrize(("provider", "batch"), [("openai", False), ("anthropic", False), ("openai", True)])
def test_each_image_is_sent_in_its_place_and_kept_in_the_run_folder(lab, capsys, provider, batch):
    first, second = png(64, 64), png(512, 256)
    with serving() as server:
        judge = hosted(server, provider, batch=batch, **SEEING)
        run = judge_engine.run(
            lab.data([looking_at(0, first, second, first)]).study(judge, rubric=RUBRIC), lab / "o"
        )
    assert [image.data for image in server.requests[0].images] == [first, second, first]
    judgment = run.judgment("main-1")
    for n, ((at, path), data) in enumerate(zip(judgment["images"], [first, second, first], strict=True)):
        assert judgment["sent"][:at].endswith(f"Chart {n}:\n[image]")
        assert Path(path).read_bytes() == data
    assert len(list((lab / "o/sent_images").iterdir())) == 2
    show(lab / "o", "main-1")
    assert f"[image]({path})" in capsys.readouterr().out


def test_replies_are_cached_by_the_images_content(lab):
    runs = [looking_at(0, png(64, 64)), looking_at(1, png(65, 64)), looking_at(2, png(64, 64))]
    study = lab.data(runs).study(SIMULATED, rubric=RUBRIC)
    assert [judge_engine.run(study, lab / "out").summary.calls for _ in range(2)] == [2, 0]


def test_images_are_priced_and_kept_within_the_budget(lab):
    lab.data([looking_at(item, *(png(1024, 1024 - 9 * item - n) for n in range(8))) for item in range(10)])
    with serving() as server:
        judge = hosted(server, max_output_tokens=50, **SEEING)
        plan = judge_engine.plan(lab.study(judge, rubric=RUBRIC))
        run = judge_engine.run(
            lab.study(judge, rubric=RUBRIC, run={"budget_usd": plan.cost_usd * 0.8}), lab / "o"
        )
    assert plan.input_tokens == pytest.approx(80 * 765, rel=0.1)  # OpenAI's own figure for this size.
    assert run.summary.status == "over_budget"
    assert 0 < run.summary.total_cost_usd <= plan.cost_usd * 0.8


@pytest.mark.parametrize(
    ("sides", "context", "most"), [((64, 64), None, 100), ((2500, 64), None, 20), ((1024, 1024), 9000, 5)]
)
def test_more_images_than_a_request_takes_are_read_in_parts(lab, sides, context, most):
    images = [png(sides[0], sides[1] + n) for n in range(120)]
    judge = SIMULATED | {"model": "gpt-4o", "price": PRICE, "max_output_tokens": 4000}
    judge |= {"context_tokens": context} if context else {}
    plan = judge_engine.plan(lab.data([looking_at(0, *images)]).study(judge, rubric=RUBRIC))
    sent = [
        [image.data for _, image in each.build().images]
        for each in plan.prepared.take_first_round()[0].requests
    ]
    assert max(map(len, sent)) == most
    assert {data for own in sent for data in own} == set(images)


@pytest.mark.parametrize(
    ("judge", "tables", "sides"),
    [
        (SEEING | {"images": False}, {"rubric": RUBRIC}, (64, 64)),
        ({"model": "llama-3-8b"}, {"rubric": RUBRIC}, (64, 64)),
        (SEEING, {"rubric": RUBRIC}, (9000, 64)),
        (SEEING, {}, (64, 64)),
    ],
)
def test_an_image_that_is_not_sent_is_counted_by_the_plan_and_the_answer(lab, judge, tables, sides):
    lab.data([looking_at(item, png(*sides), model=model) for item in range(2) for model in "ab"])
    with serving() as server:
        plan = judge_engine.plan(lab.study(hosted(server, **judge), **tables))
        judge_engine.run(plan, lab / "out")
    assert all("[image]" in each.text and not each.images for each in server.requests)
    assert sum("placeholder for 4 " in note for note in plan.notes) == 1
    assert "Media left out" in (lab / "out/report.html").read_text()
    assert not (lab / "out/sent_images").exists()
