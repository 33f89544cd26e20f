"""Batch files, MT-Bench, Arena-Hard, AlpacaEval, promptfoo, ShareGPT and Alpaca."""

import pytest
from logs import chat, noted, outline, read, write

from judge_engine import InputError


def request(id, question, model="alder"):
    body = {"model": model, "messages": chat(question)[:1]}
    return {"custom_id": id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def result(id, *answers, model="alder-2026"):
    body = {"model": model, "choices": [{"message": chat(answer=answer)[1]} for answer in answers]}
    return {"id": "b", "custom_id": id, "response": {"status_code": 200, "body": body}, "error": None}


@pytest.mark.parametrize("folders", [("", ""), ("inputs/", "outputs/")])
def test_batch_results_are_joined_to_their_requests(tmp_path, folders):
    write(
        tmp_path / f"{folders[0]}batch_input.jsonl", *(request(f"r{n}", f"Double {n}.") for n in range(1, 5))
    )
    write(tmp_path / f"{folders[1]}batch_output.jsonl", result("r2", "4", "Four"), result("r1", "2"))
    write(
        tmp_path / f"{folders[1]}batch_errors.jsonl",
        {"custom_id": "r3", "response": None, "error": {"code": "x"}},
    )
    corpus = read(tmp_path)
    assert [outline(corpus, row) for row in range(len(corpus))] == [
        ["user Double 1.", "assistant 2"],
        ["user Double 2.", "assistant 4"],
        ["user Double 2.", "assistant Four"],
        ["user Double 3."],
    ]
    assert (set(corpus.index["model"]), noted(corpus, "API error")) == ({"alder"}, True)
    assert noted(corpus, "have no result in this file")


def test_an_anthropic_batch(tmp_path):
    params = {"model": "alder", "system": [{"type": "text", "text": "Be brief."}], "messages": chat()[:1]}
    write(tmp_path / "sent.json", {"requests": [{"custom_id": id, "params": params} for id in "ab"]})
    reply = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "4"}], "usage": {}}
    results = {"a": {"type": "succeeded", "message": reply}, "b": {"type": "expired"}}
    corpus = read(
        write(tmp_path / "got.jsonl", *({"custom_id": id, "result": r} for id, r in results.items()))
    )
    assert outline(corpus) == ["system Be brief.", "user What is 2 + 2?", "assistant 4"]
    assert noted(corpus, "API error")


def test_batches_that_share_ids_are_told_apart_by_name_or_by_model(tmp_path):
    for name, model in (("maths", "alder"), ("law", "alder"), ("zz", "birch")):
        write(tmp_path / f"{name}_input.jsonl", request("1", f"On {name}?", model))
    for name, model, asked in (("maths", "alder", "maths"), ("law", "alder", "law"), ("law2", "birch", "zz")):
        path = write(tmp_path / f"{name}_output.jsonl", result("1", "Yes.", model=model))
        assert outline(read(path))[0] == f"user On {asked}?"
    with pytest.raises(InputError, match=r"could be those of \w+_input.jsonl or"):
        read(write(tmp_path / "7.jsonl", result("1", "Yes.")))


def test_half_of_a_batch_is_not_judged(tmp_path):
    with pytest.raises(InputError, match="a batch's requests"):
        read(write(tmp_path / "a/in.jsonl", request("1", "Why?")))
    with pytest.raises(InputError, match="without its file of requests"):
        read(results := write(tmp_path / "b/out.jsonl", result("1", "So.")))
    write(tmp_path / "b/in.jsonl", request("1", "Why?"))
    assert outline(read(results)) == ["user Why?", "assistant So."]


@pytest.mark.parametrize("wrap", [str, lambda text: {"content": text}], ids=["mt-bench", "arena-hard"])
def test_answers_are_set_beside_their_questions(tmp_path, wrap):
    def answer(id, *turns):
        return {
            "question_id": id,
            "model_id": "alder",
            "choices": [{"index": 0, "turns": list(map(wrap, turns))}],
        }

    folder = tmp_path / "data/mt_bench"
    answers = write(folder / "model_answer/alder.jsonl", answer(1, "42", "84"), answer(2, "$ERROR$"))
    write(folder / "reference_answer/alder.jsonl", answer(1, "Forty-two."))
    with pytest.raises(InputError, match=r"put question\.jsonl"):
        read(answers)
    turns = [wrap("Double 21."), wrap("Again.")]
    write(
        folder / "question.jsonl",
        *({"question_id": id, "category": "maths", "turns": turns} for id in (1, 2)),
    )
    corpus = read(folder)
    assert outline(corpus) == ["user Double 21.", "assistant 42", "user Again.", "assistant 84"]
    assert corpus.index["benchmark", "item_id"].rows() == [("mt_bench", "1"), ("mt_bench", "2")]
    assert (corpus.load(0).metadata, noted(corpus, "API error")) == ({"category": "maths"}, True)


def test_arena_hard_2_keeps_reasoning_out_of_the_answer(tmp_path):
    row = {
        "uid": "u",
        "ans_id": "a",
        "model": "alder",
        "messages": chat(answer={"answer": "4", "thought": "Add."}),
    }
    reply = read(write(tmp_path / "alder.jsonl", row)).load(0).messages[1]
    assert (reply.text, reply.reasoning) == ("4", "Add.")


def test_promptfoo_tells_a_failed_assertion_from_a_failed_call(tmp_path):
    def tested(number, label="plain", raw="Double 21.", **fields):
        about = {
            "provider": {"id": "lab:alder"},
            "prompt": {"raw": raw, "label": label},
            "vars": {"n": number},
        }
        return about | {"response": {"output": "It is 42."}, "success": True, "score": 1} | fields

    results = [
        *(tested(1), tested(1)),
        tested(1, "wrong", success=False, error="Expected 43", failureReason=1),
        tested(
            1, "without", '[{"role": "system", "content": "Hush."}]', response={"error": "500"}, success=False
        ),
    ]
    for path in (
        write(tmp_path / "a.json", {"results": {"results": results}}),
        write(tmp_path / "a.jsonl", *results),
    ):
        corpus = read(path)
        assert corpus.index["model", "attempt", "correct"].rows() == [
            ("lab:alder (prompt=plain)", 1, True),
            ("lab:alder (prompt=plain)", 2, True),
            ("lab:alder (prompt=without)", 1, None),
            ("lab:alder (prompt=wrong)", 1, False),
        ]
        assert (outline(corpus), outline(corpus, 2)) == (
            ["user Double 21.", "assistant It is 42."],
            ["system Hush."],
        )


def test_columns_make_a_table_of_any_file(tmp_path):
    row = {"question_id": 1, "choices": [{"turns": ["4"]}], "asked": "2 + 2?"}
    corpus = read(
        write(tmp_path / "a.jsonl", row), columns={"prompt": "asked", "response": "choices.0.turns.0"}
    )
    assert outline(corpus) == ["user 2 + 2?", "assistant 4"]


def test_alpaca_rows_are_items_by_their_instruction_and_input(tmp_path):
    given = [("Name a prime.", ""), ("Name a river.", ""), ("Translate.", "good night")]
    rows = [{"instruction": task, "input": text, "output": "So."} for task, text in given]
    corpus = read(write(tmp_path / "alpaca.json", rows))
    assert corpus.index["item_id"].n_unique() == 3
    asked = {outline(corpus, row)[0] for row in range(3)}
    assert asked == {"user Name a prime.", "user Name a river.", "user Translate.\n\ngood night"}


def test_alpaca_eval_outputs_line_up_whether_or_not_they_name_a_dataset(tmp_path):
    row = {"instruction": "Double 21.", "output": "It is 42."}
    write(tmp_path / "a/model_outputs.json", [row | {"generator": "alder", "dataset": "koala"}])
    write(tmp_path / "b/model_outputs.json", [row | {"generator": "birch"}])
    corpus = read(tmp_path)
    assert (list(corpus.index["model"]), corpus.index.n_unique(["benchmark", "item_id"])) == (
        ["alder", "birch"],
        1,
    )
    assert outline(corpus) == ["user Double 21.", "assistant It is 42."]


HUMAN, GOOD, BAD = {"from": "human", "value": "Why?"}, *({"from": "gpt", "value": v} for v in ("So.", "No."))


def test_sharegpt(tmp_path):
    corpus = read(write(tmp_path / "a.json", [{"conversations": [HUMAN, GOOD], "system": "Be brief."}]))
    assert outline(corpus) == ["system Be brief.", "user Why?", "assistant So."]


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [HUMAN], "chosen": GOOD, "rejected": BAD},
        {"instruction": "Why?", "input": "", "chosen": "So.", "rejected": "No."},
        {"prompt": "Why?", "chosen": chat("Why?", "So."), "rejected": chat("Why?", "No.")},
    ],
)
def test_a_preference_is_two_models_answers(tmp_path, row):
    corpus = read(write(tmp_path / "a.jsonl", row))
    assert list(corpus.index["model"]) == ["chosen", "rejected"]
    assert [outline(corpus, n) for n in (0, 1)] == [["user Why?", f"assistant {v}"] for v in ("So.", "No.")]
