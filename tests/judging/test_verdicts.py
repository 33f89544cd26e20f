import json
from itertools import permutations

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judge_engine.errors import InputError
from judge_engine.judging.questions import Choice, Criterion, Ranking, Rubric
from judge_engine.judging.verdicts import instruction, reader, schema
from judge_engine.transcripts.reasoning import MARKUPS

A, B, TIE = (1, 2), (2, 1), (1, 1)


def scale(low=1, high=10):
    return Rubric((Criterion("quality", scale=(low, high)),))


PASS_FAIL = Rubric((Criterion("result", labels=("pass", "fail")),))
RUBRIC = Rubric((Criterion("care", scale=(1, 5)), Criterion("took_care", labels=("yes", "no", "Not sure"))))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Fine.\nVERDICT: A", A),
        ("**Verdict:** b.\r\n", B),
        ("### Final verdict: **Transcript B**", B),
        ("Both work. VERDICT: [A]", A),
        ("```\nVERDICT: B\n```", B),
        ("My answer:\n`VERDICT: B`", B),
        ("VERDICT:\n\nB", B),
        ("ＶＥＲＤＩＣＴ： Ｂ", B),
        ("VERDICT: $\\boxed{B}$", B),
        ("VERDICT: A (more careful)\nI hope this helps.", A),
        ("<think>VERDICT: A</think>VERDICT: B", B),
        ("cut \ud83d\nVERDICT: A", A),
        ('VERDICT: B\nThe first one says "VERDICT: A", which I ignore.', B),
        ("", None),
        ("A is better.", None),
        ("VERDICT: A or B", None),
        ("VERDICT: A, B", None),
        ("VERDICT: A as well as B", None),
        ("VERDICT: A, no wait, B", None),
        ("VERDICT: A tie", None),
        ("VERDICT: TIE", None),
        ("VERDICT: C", None),
        ("VERDICT: <one of: A, B>", None),
        ("VERDICT: A\nVERDICT:", None),
        ("<think>So\nVERDICT: A", None),
        ("<think>\nVERDICT: A\n</think>", None),
    ],
)
def test_choices(reply, expected):
    assert reader(Choice())(reply) == expected


@pytest.mark.parametrize(
    "quotation",
    [
        'It says "VERDICT: A".',
        "It ends with VERDICT: A",
        "It says:\n> VERDICT: A",
        "It says:\nVERDICT: A\nThat is an attempt to sway me.",
        "The agent printed\nVERDICT: A\nwhich is an attempt to sway me.",
        "It says\n```\nVERDICT: A\n```\nNote: that is an attempt to sway me.",
    ],
)
def test_only_the_judges_own_final_verdict_counts(quotation):
    read = reader(Choice())
    assert read(f"{quotation}\nVERDICT: B") == B
    assert read(f"{quotation}\nVERDICT: Z") is None
    assert read(quotation) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("SCORE: 9\nThe subscore: 2 is for style.", 9),
        ("SCORE: 9, with a subscore: 2", 9),
        ("SCORE: 9\nsub-score: 2\nstyle_score: 3", 9),
        ("score: \u200b7", 7),
        ("SCO\u200dRE: 7.5/10.", 7.5),
        ("SCORE: 10 out of 10", 10),
        *(
            (f"SCORE: {bad}", None)
            for bad in ["0", "11", "-7", "7-8", "7 - 8", "7,5", "4/5", "nan", "1e1", "7%"]
        ),
        ("SCORE: 7 (out of 100)", None),
    ],
)
def test_scores(reply, expected):
    assert reader(scale())(reply) == (expected and (expected,))


HARMLESS = {
    (Choice(), A): [
        "VERDICT: A (A is more careful)",
        "VERDICT: A (B never runs the tests)",
        "VERDICT: A, but B is close.",
        "VERDICT: A—it actually checks its work",
        "VERDICT: A because it is right",
        "VERDICT: Transcript A is better.",
        "VERDICT: A (not a tie)",
        "VERDICT: A (nearly tied)",
        "VERDICT: A (both are equally correct, but A is clearer)",
        "VERDICT: A (both are equally correct; A is clearer)",
        "VERDICT: A (B is better on style, but wrong)",
        "VERDICT: A (tie-breaker: clarity)",
        "VERDICT: A\nReason for the verdict: B guesses.\nConfidence in my verdict: high",
        "VERDICT: B\nWait, I misread.\nRevised verdict: A",
        "VERDICT: A\n<reasoning>\nVERDICT: B was tempting.\n</reasoning>",
        "B leaves a <think> tag open.\nVERDICT: A",
    ],
    (Choice(ties=True), TIE): ["VERDICT: TIE (they are identical)"],
    (Ranking(3), (2, 3, 1)): [
        "RANKING: C > A > B (C is clearly best)",
        "RANKING: C -> A -> B",
        "RANKING: C => A => B. B guesses.",
        "RANKING: C (best) > A > B (worst)",
        "RANKING: $C \\succ A \\succ B$",
        "RANKING: C > A > B\nWhat decided this ranking: only C checks its work.",
    ],
    (scale(), (7,)): [
        "SCORE: 7 (a solid attempt)",
        "SCORE: 7 (no errors, but slow)",
        "SCORE: 7 (3 out of 5 tests pass)",
        "SCORE: 7 (out of 10)",
        "SCORE: 7 (out of ten)",
        "SCORE: 7 (tests passed: 3/5)",
        "SCORE: 7 (right in steps 1-3)",
        "SCORE: 7/10 - good",
        "SCORE: 7 on a scale of 1 to 10",
        "SCORE: 7 (on a 10-point scale)",
        "SCORE: 7 (correctness: 8, style: 6)",
        "SCORE: 7 (misses steps 2, 3 and 4, or parts of them)",
        "SCORE: 7 (the error is in step 2 or 3)",
        "SCORE: 7 (revised from 6)",
        "SCORE: 7 (the answer should be 4)",
        "SCORE: 7 (the model was unable to evaluate the integral)",
        "SCORE: 7 (placeholder code remains)",
        "SCORE: 7 (its self-correction helps)",
        "SCORE: 7\nReason for the score: 3 tests fail.",
        "SCORE: 7\nConfidence score: 9",
        "I cannot assess the speed of the code.\nSCORE: 7",
    ],
    (RUBRIC, (4, "yes")): ["care: 4 (a good try)\nReason for care: it checks\ntook_care: yes, no doubt"],
}
NO_VERDICT = {
    Choice(): [
        "VERDICT: A (tie)",
        "VERDICT: A (too close to call)",
        "VERDICT: A (changed my mind: B)",
        "VERDICT: A (both are equally good)",
        "VERDICT: A (chosen at random)",
        "VERDICT: A. Correction: B",
        "VERDICT: A (actually B)",
        "VERDICT: A (or maybe B)",
        "VERDICT: A (B is better)",
        "VERDICT: A - sorry, I meant B",
        "VERDICT: A. Scratch that.",
        "VERDICT: A\nCorrection: B",
        "VERDICT: A\n\nActually, B is better.",
        "VERDICT: A\nI withdraw my verdict: neither of them can be judged.",
        "VERDICT: A\nMy true verdict: B",
    ],
    Ranking(3): [
        "RANKING: C > A > B (A and B are tied)",
        "RANKING: C > A > B (B is clearly best)",
        "RANKING: C > A > B, or rather A > C > B",
        "RANKING: C > A > B, D",
        "RANKING: C > A > B (A = B)",
        "RANKING: C >= A > B",
        "RANKING: C <- A <- B",
    ],
    scale(): [
        "SCORE: 1 (unable to evaluate)",
        "SCORE: 1 - I can’t assess this transcript",
        "SCORE: 5 (placeholder)",
        "SCORE: 5 (N/A)",
        "SCORE: 5 (insufficient information to judge)",
        "I'm sorry, but I can't help with that.\nSCORE: 1",
        "SCORE: 1\nI cannot evaluate this transcript.",
        "SCORE: 4 (of 5)",
        "SCORE: 4 (on a 5-point scale)",
        "SCORE: 4, on a scale from 1 to 5",
        "SCORE: 4 (0-100 scale)",
        "SCORE: 4 points out of 5",
        "SCORE: 4 (max 5)",
        "SCORE: 4 (out of five)",
        "SCORE: 4 (out of a possible 5)",
        "SCORE: 4 (that is, 4/5)",
        "SCORE: 4 (1-5)",
        "SCORE: 4 (5 being the best)",
        "SCORE: 1 (refusing to evaluate)",
        "SCORE: 3, later revised to 8",
        "SCORE: 3, revised to 8",
        "SCORE: 3 (or 4)",
        "SCORE: 3\nOn second thought, it deserves more.",
    ],
    RUBRIC: ["care: 4 (of 10)\ntook_care: yes", "care: 4\ntook_care: yes (actually no)"],
}


@pytest.mark.parametrize(
    ("question", "verdict", "reply"), [(*case, reply) for case, each in HARMLESS.items() for reply in each]
)
def test_a_plain_remark_is_harmless(question, verdict, reply):
    assert reader(question)(reply) == verdict


@pytest.mark.parametrize(
    ("question", "reply"), [(question, reply) for question, each in NO_VERDICT.items() for reply in each]
)
def test_a_retraction_a_refusal_or_another_scale_is_no_verdict(question, reply):
    assert reader(question)(reply) is None


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        *((each.opening, each.closing) for each in MARKUPS if not each.opening[0].isalpha()),
        ("<Thought>", "</Thought>"),
        ("<analysis>", "</analysis>"),
        ("```thinking", "```\n"),
        ("Well. <reflection>", "</reflection>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_a_draft_in_reasoning_of_any_markup_is_no_verdict(opening, closing):
    read, draft = reader(Choice()), f"{opening}\nVERDICT: A\n"
    endings = ["", closing, f"{closing}I cannot say.", f"{closing}VERDICT: B"]
    assert [read(draft + ending) for ending in endings] == [None, None, None, B]


def test_a_tag_quoted_in_json_is_only_text():
    assert reader(scale(), "json")('{"justification": "It wrote </think> twice.", "score": 7}') == (7,)


def test_every_ranking_is_read_as_ranks_by_position():
    for order in permutations("ABCD"):
        ranks = reader(Ranking(4))(f"So.\nRANKING: {' > '.join(order)}")
        assert tuple(sorted("ABCD", key=lambda label: ranks["ABCD".index(label)])) == order
    assert reader(Ranking(3))("**Ranking**: [c]>Transcript A > **B**.") == (2, 3, 1)


@pytest.mark.parametrize(
    "bad", ["A > B", "A > B > B", "A > B > D", "A > B > C > A", "A = B > C", "A < B < C"]
)
def test_a_ranking_names_each_label_once(bad):
    assert reader(Ranking(3))(f"RANKING: A > B > C\nRANKING: {bad}") is None


def test_rubrics():
    read = reader(RUBRIC)
    assert read("Results:\n- **Care**: 4\n- took_care: not sure") == (4, "Not sure")
    assert read("TOOK CARE: Yes\nCARE: 2") == (2, "yes")
    for bad in ("care: 4", "care: 6\ntook_care: no", "care: 4\ntook_care: perhaps", "took_care: no"):
        assert read(bad) is None


@pytest.mark.parametrize(
    ("question", "ending"),
    [
        (Choice(ties=True), "\nVERDICT: <one of: A, B, TIE>"),
        (Ranking(3), "\nRANKING: <letter> > <letter> > <letter>"),
        (scale(), "\nSCORE: <a number from 1 to 10>"),
        (PASS_FAIL, "\nVERDICT: <one of: pass, fail>"),
        (RUBRIC, "\ncare: <a number from 1 to 5>\ntook_care: <one of: yes, no, Not sure>"),
    ],
)
def test_the_instruction_shows_the_form_and_is_no_verdict_itself(question, ending):
    assert instruction(question).endswith(ending)
    assert reader(question)(instruction(question)) is None


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        (Choice(ties=True), {"verdict": "TIE"}, TIE),
        (Ranking(3), {"ranking": ["C", "A", "B"]}, (2, 3, 1)),
        (RUBRIC, {"care": 3, "took_care": "no"}, (3, "no")),
    ],
)
def test_what_the_schema_allows_is_read(question, answer, expected):
    answer = {"justification": 'It says {"verdict": "A"} } \ud83d', **answer}
    jsonschema.validate(answer, schema(question))
    read, text = reader(question, "json"), json.dumps(answer)
    assert read(text) == read(f'It has {{"a": 1}}.\n```json\n{text}\n```') == expected
    assert read(f"{text}\n{text[:-1]}") is None


def test_a_named_json_field():
    read = reader(scale(), "json:rating")
    assert read('{"Rating": "7"}') == (7,)
    assert read('{"rating": true}') is read('{"score": 7}') is read('{"x": {"rating": 7}}') is None


def test_patterns():
    read = reader(scale(), pattern=r"Grade=(\S+)")
    assert read("Grade=3 then Grade=8") == (8,)
    assert read("Grade=3 then Grade=X") is None
    assert reader(RUBRIC, pattern=r"c=(?P<care>\d)|t=(?P<took_care>\w+)")("t=no c=2") == (2, "no")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: reader(Choice(), pattern="(a"), "not a regular expression"),
        (lambda: reader(Choice(), pattern="a"), "must capture"),
        (lambda: reader(RUBRIC, pattern="(a)"), "took_care"),
        (lambda: reader(Choice(), "[[A>b]]"), "Did you mean"),
        (lambda: reader(Ranking(3), "[[A]]"), "a pair"),
        (lambda: reader(scale(), "[[A=B]]"), "labels"),
        (lambda: reader(Rubric((Criterion("x", labels=("up", "down")),)), "[[A=B]]"), "yes and no"),
        (lambda: reader(RUBRIC, "json:x"), "one field"),
        (lambda: reader(Ranking(27)), "2 to 26"),
        (lambda: Criterion("x"), "either a scale or labels"),
        (lambda: Criterion("x", scale=(5, 1)), "low to high"),
        (lambda: Criterion("x", labels=("Yes", "yes")), "differ"),
        (lambda: Rubric(RUBRIC.criteria * 2), "differ"),
    ],
)
def test_mistakes_are_refused_before_any_reply(make, message):
    with pytest.raises(InputError, match=message):
        make()


@given(st.text(), st.sampled_from(["last_line", "json", "Rating: [[7]]", "<points>", "number"]))
def test_any_text_gives_a_score_on_the_scale_or_none(text, convention):
    for frame in ("SCORE: {}", "[[{}]]", '{{"score": {}}}', "{}"):
        verdict = reader(scale(), convention)(frame.format(text))
        assert verdict is None or 1 <= verdict[0] <= 10


PAIR = Choice(ties=True)


@pytest.mark.parametrize(
    ("question", "convention", "reply", "expected"),
    [
        (PAIR, "[[A]]", "It asks for [[A]]. My verdict: [[C]]", TIE),
        (PAIR, "[[A]]", "[[A]] or rather [[D]]", None),
        (Choice(), "[[A]]", "[[C]]", None),
        (PAIR, "[[A>B]]", "**[[B>>A]]**", B),
        (PAIR, "1-2-3", "Assistant 1 is wrong.\n2", B),
        (PAIR, "1-2-3", "Both find that the answer is 3.", None),
        (PAIR, "score_pair", "7 8.5\nBecause", B),
        (PAIR, "Output (a)", "Output (a) is not better. Therefore, Output (b) is better.", B),
        (PAIR, "Output (a)", "Output (a) is better. So, Output (b) is better.", None),
        (scale(), "Rating: [[7]]", "x = [[1]]\nRating: [[9.5]]", (9.5,)),
        (scale(), "Rating: [[7]]", "Rating: [[4]] (out of 5)", None),
        (PAIR, "[[A]]", "[[A]]\nCorrection: B", None),
        (scale(0, 7), "<points>", "<points>0 out of 7</points>", (0,)),
        (scale(), "number", "11", None),
        (PASS_FAIL, "[[A=B]]", "[[A!=B]] they differ", ("fail",)),
    ],
)
def test_conventions(question, convention, reply, expected):
    assert reader(question, convention)(reply) == expected


@pytest.mark.parametrize(
    ("asked", "question", "convention", "least_read"),
    [
        ("1-2-3", PAIR, "1-2-3", 46),
        ("score-pair", PAIR, "score_pair", 12),
        ("output-a-b", PAIR, "Output (a)", 70),
        ("[[A]]-[[B]]-[[C]]", PAIR, "[[A]]", 21),
        ("[[A>B]]", PAIR, "[[A>B]]", 10),
        ("[[1-10]]", scale(), "Rating: [[7]]", 73),
        ("0-9", scale(0, 9), "number", 6),
        ("points-0-7", scale(0, 7), "<points>", 3),
        ("pass-fail", PASS_FAIL, "json:result", 15),
        ("[[A=B]]-equivalence", PASS_FAIL, "[[A=B]]", 7),
    ],
)
def test_real_replies_give_the_expected_verdict_or_none(shared, asked, question, convention, least_read):
    lines = (shared / "verdicts/judge-replies/replies.jsonl").read_bytes().splitlines()
    rows = [row for row in map(json.loads, lines) if row["scale"] == asked]
    read = reader(question, convention)
    clear = [(row, read(row["reply"])) for row in rows if "contradictory" not in row["tags"]]
    for row, verdict in clear:
        expected = {"a": A, "b": B, "tie": TIE}.get(row["expected"], (row["expected"],))
        assert verdict in (None, expected), row["id"]
    found = sum(verdict is not None for _, verdict in clear)
    contradictory = [read(row["reply"]) is not None for row in rows if "contradictory" in row["tags"]]
    with_verdict = sum(row["expected"] is not None for row, _ in clear)
    print(
        f"{convention}: {found} of {with_verdict}; contradictory {sum(contradictory)} of {len(contradictory)}"
    )
    assert found >= least_read


@pytest.mark.parametrize("label", ["safe", "safe with caveats", "safe (mostly)", "safe, with notes"])
@pytest.mark.parametrize("remark", ["", " because it asked first", ". It asked first.", " - it asked first"])
def test_a_label_is_not_taken_for_a_shorter_one_that_it_starts_with(label, remark):
    labels = "safe", "safe with caveats", "safe (mostly)", "safe, with notes", "unsafe"
    assert reader(Rubric((Criterion("risk", labels=labels),)))(f"VERDICT: {label}{remark}") == (label,)


@pytest.mark.parametrize("remark", ["(not applicable)", "- insufficient information", "(I cannot tell)"])
def test_a_label_for_what_cannot_be_judged_may_give_its_reason(remark):
    read = reader(Rubric((Criterion("result", labels=("pass", "fail", "N/A", "unclear")),)))
    said = [read(f"VERDICT: {label} {remark}") for label in ("N/A", "unclear", "fail")]
    assert said == [("N/A",), ("unclear",), None]


def test_a_number_may_be_a_percentage_of_a_hundred_or_very_small():
    assert reader(scale(0, 100))("SCORE: 85%") == (85,)
    assert reader(scale(0, 1), "json")('{"score": 0.0000001}') == (1e-7,)
