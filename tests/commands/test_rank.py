import json

import choix
import numpy as np
import polars as pl
import pytest
from planted import World, judgments_of
from polars.testing import assert_frame_equal
from studies import attempt

from judge_engine import InputError, plan, rank, run
from judge_engine.analysis.leaderboard import leaderboard
from judge_engine.errors import NotComputableError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def table(*rows):
    return pl.DataFrame(rows, ["model_a", "model_b", "winner", "item_id"][: len(rows[0])], orient="row")


def column(board, name):
    return dict(board["model", name].rows())


def widths(board):
    return board.sort("model").select(pl.col("high") - pl.col("low")).to_series().to_numpy()


@pytest.fixture(scope="module")
def twenty_prompts():
    random = np.random.default_rng(0)
    return table(
        *(
            (first, second, "a" if random.random() < 0.6 else "b", item)
            for item in range(20)
            for first, second in ["AB", "BC", "AC"]
        )
    )


def test_two_models_have_the_log_odds_of_their_record():
    board = rank(table(*[("A", "B", "a")] * 5, ("A", "B", "b"), ("B", "A", "tie"), ("A", "B", "tie")))
    assert board["strength"].to_list() == pytest.approx([np.log(3) / 2, -np.log(3) / 2])
    assert board["model", "win_rate", "judgments", "items", "flag"].row(0) == ("A", 0.75, 8, 8, None)


def test_arena_spellings():
    plain, arena = ["a", "a", "b", "tie"], ["model_a", "Model_A", "model_b", "tie (bothbad)"]
    assert_frame_equal(*(rank(table(*(("A", "B", winner) for winner in spelt))) for spelt in (plain, arena)))


def test_an_unbeaten_model_is_finite_flagged_and_uncertain():
    board = rank(table(*[("A", "B", "a"), ("C", "A", "b"), ("B", "C", "a"), ("B", "C", "b")] * 4))
    best = board.row(0, named=True)
    assert (best["model"], best["flag"]) == ("A", "unbeaten; regularised")
    assert best["strength"] < 5 and best["high"] - best["low"] > 3


def test_groups_that_never_met_are_incomparable(cli, tmp_path):
    table(*[(*pair, winner) for pair in ("AB", "CD") for winner in "aab"]).write_csv(tmp_path / "v.csv")
    done = cli("rank", tmp_path / "v.csv", "--json")
    board = pl.DataFrame(json.loads(done.stdout))
    assert column(board, "component") == {"A": 1, "B": 1, "C": 2, "D": 2}
    assert set(board["flag"]) == {"disconnected"} and "never met" in done.stderr


def test_models_with_identical_judgments_get_identical_intervals(twenty_prompts):
    twin = twenty_prompts.filter(model_a="A").with_columns(model_a=pl.lit("twin"))
    board = rank(pl.concat([twenty_prompts, twin]))
    for name in ("low", "high"):
        assert column(board, name)["A"] == pytest.approx(column(board, name)["twin"], abs=1e-9)


def test_copies_add_no_evidence_but_new_prompts_do(twenty_prompts):
    once, copied = rank(twenty_prompts), pl.concat([twenty_prompts] * 10)
    assert_frame_equal(once.drop("judgments"), rank(copied).drop("judgments"))
    assert set(once["items"]) == {20}
    assert (widths(rank(copied.drop("item_id"))) < 0.45 * widths(once)).all()


def test_only_the_seed_moves_the_intervals(twenty_prompts):
    board = rank(twenty_prompts)
    assert_frame_equal(board, rank(twenty_prompts.reverse()), check_exact=True)
    assert 0 < np.abs(widths(rank(twenty_prompts, seed=1)) / widths(board) - 1).max() < 0.08


def test_one_item_gives_no_interval():
    board = rank(table(("A", "B", "a", 1), ("A", "B", "b", 1)))
    assert board["strength", "low", "flag"].row(0) == (0, None, "one_item")


def test_the_position_term_removes_the_gain_from_going_first_more_often():
    rows = [("A", "B", "a")] * 60 + [("A", "B", "b")] * 20 + [("B", "A", "a")] * 15 + [("B", "A", "b")] * 5
    assert column(rank(table(*rows)), "strength")["A"] > 0.3
    board = rank(table(*rows), position=True)
    assert board["strength", "first_advantage"].row(0) == pytest.approx((0, np.log(3)), abs=0.02)


def test_strength_confounded_with_position_gets_a_wide_interval():
    assert widths(rank(table(*[("A", "B", winner) for winner in "aab" * 30]), position=True)).min() > 3


def test_lists_recover_a_planted_order():
    world = World(references=3, targets=3)
    world.theta[:] = range(6)
    board = leaderboard(world.lists(style=0), draws=50)
    assert board["model"].to_list() == world.names[::-1]
    assert set(board["judgments"]) == {30}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("A", "B", "a"), ("A", "B", "A wins")], {}, r"row 2: the winner is 'A wins'"),
        ([("A", "B", "a")], {"judge": "x"}, "no verdict by the judge 'x'"),
        ([("A", "B", "a")], {"seed": -1}, "seed"),
        ([("A", f"answer {number}", "a") for number in range(1000)], {}, "1,001 models"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(InputError, match=message):
        rank(table(*rows), **options)


def test_nothing_to_rank():
    with pytest.raises(InputError, match="there is none"):
        leaderboard(judgments_of([]))


@pytest.mark.parametrize("judge", ["gpt-4", "gpt-3.5", "all"])
def test_published_win_rates(shared, judge):
    folder = shared / "verdicts" / "prd-vicuna80"
    board = rank(folder / "verdicts.csv.gz", judge=None if judge == "all" else judge)
    published = pl.read_csv(folder / "published.csv").filter(judge=judge)
    assert column(board, "win_rate") == pytest.approx(column(published, "win_rate"), abs=1e-12)


def test_agreement_with_choix_on_crowd_verdicts(shared):
    path = shared / "verdicts" / "llmfao" / "verdicts.csv.gz"
    board, games = rank(path), []
    number = {model: place for place, model in enumerate(board["model"])}
    for a, b, winner in pl.read_csv(path)["model_a", "model_b", "winner"].rows():
        won, lost = (number[a], number[b]), (number[b], number[a])
        games += {"a": [won, won], "b": [lost, lost], "tie": [won, lost]}[winner]
    assert board["strength"].to_numpy() == pytest.approx(choix.ilsr_pairwise(len(number), games), abs=1e-6)


def test_a_no_break_space_does_not_split_a_model():
    verdicts = pl.DataFrame({"model_a": ["Llama 3", "Llama\xa03"], "model_b": "m", "winner": ["a", "b"]})
    assert sorted(rank(verdicts)["model"]) == ["Llama 3", "m"]
    with pytest.raises(InputError, match="the data frame has no verdicts"):
        rank(verdicts.clear())


def test_views_are_ranked_on_the_judgments_that_all_of_them_share(lab):
    def line(model, item):
        thought = f"<think>Method {model.encode().hex()} should do for number {item}.</think>"
        said = f"I worked through it by {model.encode().hex()}, and checked the result."
        return attempt(model, item, thought + said * (item < 4))

    lab.data([line(model, item) for model in "abc" for item in range(10)])
    views = {"remove": ["reasoning"], "keep": ["reasoning"]}
    boards = run(lab.study(experiments=views), lab / "out").table("leaderboard")
    assert set(boards["variant", "items"].rows()) == {
        ("full", 10),
        ("full:shared", 4),
        ("remove:reasoning", 4),
        ("keep:reasoning", 4),
    }


def test_too_many_models_are_refused_before_anything_is_paid_for(lab):
    with pytest.raises(NotComputableError, match="1,001 models"):
        plan(lab.data([attempt(f"m{model}", 0) for model in range(1001)]).study())
