import gzip
import json
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import polars as pl
import pytest
from logs import chat, inspect_log, native, noted, read, sample, turns, write

from judge_engine import InputError

CHAT = [("user", "What is 2 + 2?"), ("assistant", "It is 4.")]


def write_archive(path, log, header="header.json"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(header, json.dumps(log | {"samples": None}))
        for each in log["samples"]:
            archive.writestr(f"samples/{each['id']}_epoch_1.json", json.dumps(each))
    return path


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_inspect_archive_of_an_unfinished_run_with_a_requeued_sample(tmp_path):
    linked = sample(1, "C", messages=chat(answer="attachment://abc"), attachments={"abc": "It is 4."})
    log = inspect_log(sample(1, "I"), linked, status="started")
    corpus = read(write_archive(tmp_path / "renamed.zip", log, "_journal/start.json"))
    assert (len(corpus), corpus.load(0).correct, turns(corpus.load(0))) == (1, True, CHAT)
    assert noted(corpus, "'started'")


def test_inspect_oldest_layout_and_worked_examples(tmp_path):
    given = [turn | {"source": "input"} for turn in [*chat("1 + 1?", "2"), chat()[0]]]
    old = sample(input=given, scores=None, score={"value": "C"}, transcript={"content": {"k": "It is 4."}})
    old["messages"] = [*given, {"role": "assistant", "content": "tc://k", "source": "generate"}]
    transcript = read(write(tmp_path / "a.json", inspect_log(old))).load(0)
    assert transcript.correct
    assert turns(transcript) == [("user", "User: 1 + 1?\n\nAssistant: 2\n\nUser: What is 2 + 2?"), CHAT[1]]


def test_inspect_sub_agent_turns_come_from_events_and_a_graders_do_not(tmp_path):
    def said(id, text, call=None):
        calls = [{"id": call, "function": "ask", "arguments": {}}] if call else None
        return {"id": id, "role": "assistant", "content": text, "tool_calls": calls}

    def generated(turn, span=None):
        return {"event": "model", "model": "a", "span_id": span, "output": {"choices": [{"message": turn}]}}

    def span(id, kind, parent=None):
        return {"event": "span_begin", "id": id, "name": "ask", "type": kind, "parent_id": parent}

    events = [
        generated(said("1", "Asking", "outer")),
        span("t", "tool"),
        {"event": "tool", "id": "outer", "function": "ask", "result": "Four"},
        span("sub", "agent", "t"),
        generated(said("2", "Counting", "inner"), "sub"),
        {"event": "tool", "id": "inner", "function": "ask", "result": 4, "span_id": "sub"},
        generated(said("aside", "A tool's own call"), "sub") | {"origin": "tool"},
        generated(said("3", "Four"), "sub"),
        generated(said("4", "Done", "submit")),
        span("s", "scorers"),
        generated(said("5", "GRADE: C"), "s"),
    ]
    result = {"role": "tool", "tool_call_id": "outer", "content": "Four"}
    messages = [chat()[0], said("1", "Asking", "outer"), result, said("edited", "Done: 4")]
    transcript = read(write(tmp_path / "a.json", inspect_log(sample(messages=messages, events=events)))).load(
        0
    )
    assert [text for _, text in turns(transcript)[1:]] == ["Asking", "Counting", "4", "Four", "Done: 4"]


@pytest.mark.skipif(
    "INSPECT_PYTHON" not in os.environ, reason="set INSPECT_PYTHON to a Python with inspect-ai"
)
def test_real_inspect_logs_lose_and_double_no_turn(tmp_path):
    script = Path(__file__).with_name("write_inspect_logs.py")
    subprocess.run([os.environ["INSPECT_PYTHON"], script, tmp_path], check=True)
    for name, markers in json.loads((tmp_path / "markers.json").read_text()).items():
        text = " ".join(m.reasoning + m.text for m in read(tmp_path / name).load(0).messages)
        assert re.findall(r"@[\w-]+@", text) == markers
    totals = read(tmp_path / "quiz").index.group_by("model").agg(pl.col("correct").sum()).sort("model")
    assert totals["correct"].to_list() == [6, 9, 12]
    assert read(tmp_path / "sharded").index.select("item_id", "correct").rows() == [("1", True), ("2", True)]


def test_inspect_shards_and_their_merged_log_give_each_attempt_once(tmp_path):
    write(tmp_path / "a.json", inspect_log(sample(1), task_id="merged", shards={"ledger": []}))
    for number in 1, 2:
        write(tmp_path / f"a.shards/{number}/log.json", inspect_log(sample(number), task_id=f"t{number}"))
    write(tmp_path / "a.checkpoints/1/messages.json", chat())
    assert read(tmp_path).index.select("item_id", "attempt").rows() == [("1", 1), ("2", 1)]


@pytest.mark.parametrize(
    ("headline", "correct"),
    [(None, False), ({"scorer": "judge"}, True), ({"scorer": "judge", "score": "style"}, False)],
)
def test_inspect_outcomes_follow_the_headline_metric(tmp_path, headline, correct):
    scores = {"match": {"value": "I"}, "judge": {"value": {"truth": 1, "style": 0}}}
    log = inspect_log(sample(scores=scores), headline_metric=headline)
    assert read(write(tmp_path / "a.json", log)).load(0).correct is correct


def test_inspect_forms_read_alike(shared):
    name = "2025-05-12T20-27-36-04-00_browser"
    archive, document = (read(shared / f"formats/inspect-{kind}/{name}.{kind}") for kind in ("eval", "json"))
    assert archive.load(0) == document.load(0)


def harness_sample(**fields):
    request = {"arg_0": "<|im_start|>user\nWhat is 2 + 2?<|im_end|>\n<|im_start|>assistant\n", "arg_1": {}}
    given = {"doc_id": 0, "doc": {"q": 1}, "arguments": {"gen_args_0": request}, "resps": [["It is 4."]]}
    return given | {"target": "4"} | fields


def test_lm_eval_filters_and_a_results_file_that_comes_later(tmp_path):
    lines = [harness_sample(filter=name, exact_match=score) for name, score in [("strict", 0), ("loose", 1)]]
    write(tmp_path / "samples_gsm8k_cot_2025-01-02T03-04-05.678.jsonl", *lines)
    assert read(tmp_path).index.select("model", "benchmark", "correct").rows() == [("", "gsm8k_cot", False)]
    write(tmp_path / "results_2025-01-02T03-04-05.678.json", {"model_name": "a"})
    assert (read(tmp_path).load(0).model, turns(read(tmp_path).load(0))) == ("a", CHAT)
    assert read(tmp_path, filter="loose").load(0).correct
    with pytest.raises(InputError, match="its filters are strict, loose"):
        read(tmp_path, filter="other")
    write(tmp_path / "samples_drop_2025-01-02T03-04-05.678.jsonl", harness_sample(filter="none", em=1))
    assert read(tmp_path, filter="loose").index["correct"].to_list() == [True, True]


def test_lm_eval_before_0_4_3(tmp_path):
    likelihoods = {"arguments": [["2 + 2?", " 3"], ["2 + 2?", " 4"]], "resps": [[[-9, False]], [[-1, True]]]}
    write(
        tmp_path / "results.json", {"results": {"arc_easy": {}}, "config": {"model_args": "pretrained=a,x=1"}}
    )
    log = tmp_path / "pretrained__a_arc_easy.jsonl"
    log.write_text(json.dumps([harness_sample(perplexity=-1, acc=1, **likelihoods)], indent=2))
    found = read(tmp_path).load(0)
    assert (found.model, found.benchmark, found.correct, found.options) == ("a", "arc_easy", True, ("3", "4"))
    assert turns(found)[1] == ("assistant", "4")


@pytest.mark.parametrize(
    ("requests", "task", "options"),
    [
        ([["Sum?", " 3"], ["Sum?", " 4"], ["", " 3"], ["", " 4"]], "Sum?", ("3", "4")),
        (
            [["Al met Ann, so Al", " left."], ["Al met Ann, so Ann", " left."]],
            "Al met Ann, so",
            ("Al left.", "Ann left."),
        ),
    ],
    ids=["mutual information", "options in the context"],
)
def test_lm_eval_likelihood_requests(tmp_path, requests, task, options):
    likelihoods = [[[value, False]] for value in (-9, -2, -1, -5)[: len(requests)]]
    found = read(write(tmp_path / "s.jsonl", harness_sample(arguments=requests, resps=likelihoods))).load(0)
    assert (turns(found), found.options) == ([("user", task), ("assistant", options[1])], options)


def test_an_inspect_reply_that_only_the_output_holds(tmp_path):
    question, answer = chat()
    log = inspect_log(sample(messages=[question], output={"choices": [{"message": answer}]}))
    assert turns(read(write(tmp_path / "log.json", log)).load(0)) == CHAT


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_csv_of_transcripts_under_a_title(tmp_path, ending):
    header, row = "Model;Item ID;Prompt;Response", "a;{};What is 2 + 2?;It is 4."
    lines = ["Results, May 2025", "", header, row.format(1), header, row.format(2)]
    (tmp_path / "log.csv").write_bytes(ending.join(lines).encode())
    assert read(tmp_path).index["item_id"].to_list() == ["1", "2"]
    assert turns(read(tmp_path).load(1)) == CHAT
    (tmp_path / "log.csv").write_bytes(ending.join([*lines, "a;3;cut"]).encode())
    with pytest.raises(InputError, match="line 7: the row has 3 cells"):
        read(tmp_path)


@pytest.mark.parametrize(("status", "correct"), [("exit_cost", False), ("exit_api", None), (None, None)])
def test_a_swe_agent_run_that_did_not_end_is_missing(tmp_path, status, correct):
    (labels := tmp_path / "labels.csv").write_text("item_id,correct\nbug-1,false\n")
    log = write(tmp_path / "bug-1.traj", {"info": {"exit_status": status}, "trajectory": []})
    assert read(log, labels=labels).load(0).correct is correct


def test_a_swe_agent_that_retries_is_read_as_the_try_that_it_chose(tmp_path):
    tries = [{"info": {"exit_status": "submitted"}, "trajectory": [{"thought": text}]} for text in "AB"]
    for number, log in enumerate(tries):
        write(tmp_path / f"attempt_{number}/bug-1.traj", log)
    write(tmp_path / "bug-1.traj", {"attempts": tries} | tries[1])
    assert (len(read(tmp_path)), turns(read(tmp_path).load(0))) == (1, [("assistant", "B")])


def test_a_multimodal_helm_prompt(tmp_path):
    media = [
        {"content_type": "image/png", "location": "a.png"},
        {"content_type": "text/plain", "text": "Who?"},
    ]
    state = {
        "instance": {"id": "1", "input": {"text": ""}, "references": []},
        "train_trial_index": 0,
        "request": {"prompt": "", "multimodal_prompt": {"media_objects": media}},
    }
    log = write(tmp_path / "a.json", {"adapter_spec": {"model": "a"}, "request_states": [state]})
    assert turns(read(log).load(0)) == [("user", "[image]\nWho?")]


def test_helm_keeps_perturbations_apart_and_failures_missing(shared, tmp_path):
    folder = shutil.copytree(
        shared / "formats/helm/mmlu-philosophy-gpt2", tmp_path / "run", copy_function=shutil.copyfile
    )
    state = json.loads((folder / "scenario_state.json").read_text())
    first, second = state["request_states"][:2]
    second["result"] = {"success": False, "completions": []}
    state["request_states"].append(
        first | {"instance": first["instance"] | {"perturbation": {"name": "typos"}}}
    )
    corpus = read(write(folder / "scenario_state.json", state))
    unscored = corpus.index.filter(pl.col("correct").is_null())["item_id"]
    assert set(unscored) == {second["instance"]["id"], "id147/typos"}
    found = corpus.load(corpus.index.filter(item_id="id147")["row"].item())
    assert (found.benchmark, found.options[0]) == ("mmlu:subject=philosophy", "external meaning")
    assert found.target in found.options


def test_swe_agent_leaves_out_the_demonstration_and_tells_each_step_once(shared):
    path = shared / "formats/swe-agent/pydicom__pydicom-1458.traj"
    transcript, steps = read(path).load(0), json.loads(path.read_text())["trajectory"]
    assert transcript.item_id == "pydicom__pydicom-1458"
    assert [role for role, _ in turns(transcript)] == ["system", "user", *["assistant", "tool"] * 12]
    assert [text for role, text in turns(transcript) if role == "tool"] == [
        s["observation"] or "" for s in steps
    ]


@pytest.mark.parametrize(
    ("status", "correct"), [("LimitsExceeded", False), ("RateLimitError", None), ("", None)]
)
def test_an_agent_that_the_api_failed_is_missing_and_not_wrong(tmp_path, status, correct):
    log = {"info": {"exit_status": status}, "messages": [*chat(), {"role": "exit", "content": status}]}
    (labels := tmp_path / "labels.csv").write_text("item_id,correct\nbug-1,false\n")
    transcript = read(write(tmp_path / "bug-1.traj.json", log), labels=labels).load(0)
    assert (transcript.correct, turns(transcript)) == (correct, CHAT)


def test_a_mini_swe_agent_reply_in_the_wrong_form_is_kept(tmp_path):
    question, answer = chat()
    usage = {"completion_tokens_details": {"reasoning_tokens": 64}}
    extra = {"interrupt_type": "FormatError", "response": {"choices": [{"message": answer}], "usage": usage}}
    complaint = {"role": "user", "content": "No tool call", "extra": extra}
    log = {"info": {"exit_status": "Submitted"}, "messages": [question, complaint]}
    transcript = read(write(tmp_path / "bug-1.traj.json", log)).load(0)
    assert turns(transcript) == [*CHAT, ("user", "No tool call")]
    assert transcript.messages[1].reasoning_withheld


def trajectory(*steps, **fields):
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "t", "model_name": "a"}, "steps": steps} | fields


def test_an_embedded_sub_agent_that_is_named_twice_is_told_once(tmp_path):
    link = {"results": [{"subagent_trajectory_ref": [{"trajectory_id": "s"}]}]}
    asks = {"source": "agent", "message": "Ask", "observation": link}
    inner = trajectory({"source": "agent", "message": "Sub"}, trajectory_id="s")
    found = read(write(tmp_path / "t.json", trajectory(asks, asks, subagent_trajectories=[inner]))).load(0)
    assert [text for _, text in turns(found)] == ["Ask", "Sub", "Ask"]


def test_a_harbor_trial_with_a_sub_agent_and_a_continuation(tmp_path):
    task = {"source": "user", "message": "Task"}
    link = {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "sub.json"}], "content": "Back"}]}
    asks = {"source": "agent", "message": "Ask", "observation": link}
    copied = task | {"is_copied_context": True}
    write(tmp_path / "agent/trajectory.json", trajectory(task, asks, continued_trajectory_ref="more.json"))
    write(tmp_path / "agent/sub.json", trajectory(copied, {"source": "agent", "message": "Sub"}))
    write(tmp_path / "agent/more.json", trajectory(copied, {"source": "agent", "message": "End"}))
    assert len(read(tmp_path)) == 1
    write(tmp_path / "agent/own-log.json", chat())
    write(tmp_path / "result.json", {"task_name": "hello", "verifier_result": {"rewards": {"reward": 1}}})
    corpus = read(tmp_path)
    assert corpus.index.select("item_id", "correct").rows() == [("hello", True)]
    assert [text for _, text in turns(corpus.load(0))] == ["Task", "Ask", "Sub", "Back", "End"]
    write(tmp_path / "agent/more.json", trajectory(continued_trajectory_ref="trajectory.json"))
    with pytest.raises(InputError, match="in a circle"):
        read(tmp_path)


def write_trial(folder, step=(), **result):
    write(folder / "agent/trajectory.json", trajectory({"source": "agent", "message": "Done", **dict(step)}))
    write(folder / "result.json", {"task_name": "t", "verifier_result": {"rewards": {"reward": 0}}} | result)


@pytest.mark.parametrize(
    ("error", "correct"),
    [
        ({"exception_type": "ContextWindowExceededError"}, False),
        ({"exception_type": "ApiRateLimitError"}, None),
        ({"exception_type": "NonZeroAgentExitCodeError", "policy": {"has_valid_reward": True}}, False),
        ({"exception_type": "AgentTimeoutError", "policy": {"has_valid_reward": False}}, None),
    ],
)
def test_a_harbor_reward_stands_after_the_agents_own_failure(tmp_path, error, correct):
    write_trial(tmp_path, exception_info=error)
    assert read(tmp_path).load(0).correct is correct


def test_harbor_trials_at_two_efforts_are_two_models(tmp_path):
    for effort in "low", "high":
        billed = {"metrics": {"extra": {"reasoning_output_tokens": 9}}}
        write_trial(tmp_path / effort, billed, config={"agent": {"kwargs": {"reasoning_effort": effort}}})
    assert read(tmp_path).index.select("model", "reasoning_withheld").rows() == [
        ("a (reasoning_effort=high)", True),
        ("a (reasoning_effort=low)", True),
    ]


def test_each_step_of_a_harbor_trial_is_an_item(tmp_path):
    results = [{"step_name": f"s{n}", "verifier_result": {"rewards": {"reward": n}}} for n in (0, 1)]
    write(tmp_path / "result.json", {"task_name": "t", "step_results": results})
    for n in 0, 1:
        write(
            tmp_path / f"steps/s{n}/agent/trajectory.json", trajectory({"source": "agent", "message": "Hi"})
        )
        write(tmp_path / f"steps/s{n}/agent/own-log.json", chat())
    assert read(tmp_path).index.select("item_id", "correct").rows() == [("t/s0", False), ("t/s1", True)]


@pytest.mark.parametrize("kind", ["csv", "tsv", "parquet", "jsonl", "json"])
def test_tables_with_a_column_mapping(tmp_path, kind):
    row = {"Model": "a", "id": 1, "q": 'Say "4";\n  twice', "reply": "<think>Hm</think>4, 4", "ok": True}
    frame, path = pl.DataFrame([row, row | {"id": 2, "ok": None}]), tmp_path / f"t.{kind}"
    writers = {"parquet": frame.write_parquet, "jsonl": frame.write_ndjson, "json": frame.write_json}
    writers.get(kind, lambda to: frame.write_csv(to, separator=",\t"[kind == "tsv"], include_bom=True))(path)
    columns = {"prompt": "q", "response": "reply", "correct": "ok"}
    corpus = read(path, columns=columns)
    assert corpus.index.select("model", "item_id", "correct").rows() == [("a", "1", True), ("a", "2", None)]
    assert turns(corpus.load(0)) == [("user", row["q"]), ("assistant", "4, 4")]
    with pytest.raises(InputError, match=r"no column 'okay' for `correct`\. Did you mean 'ok'"):
        read(path, columns=columns | {"correct": "okay"})


@pytest.mark.parametrize(
    "records",
    [
        chat(),
        [chat()],
        [{"messages": json.dumps(chat())}],
        [{"messages": repr(chat())}],
        [{"request": {"messages": chat()[:1]}, "response": {"choices": [{"message": chat()[1]}]}}],
        [{"input": chat()[:1], "output": chat()[1:]}],
        [{"body": {"input": CHAT[0][1]}, "response": {"status_code": 200, "body": {"output": chat()[1:]}}}],
    ],
)
def test_shapes_of_message_lists(tmp_path, records):
    assert turns(read(write(tmp_path / "a.jsonl", *records)).load(0)) == CHAT


def test_requests_at_two_efforts_are_two_models_whose_reasoning_is_withheld(tmp_path):
    response = {"output": chat()[1:], "usage": {"output_tokens_details": {"reasoning_tokens": 9}}}
    requests = [
        {"model": "a", "input": "Q", "reasoning": {"effort": effort}, "max_tokens": cap}
        for effort, cap in [("high", 1), ("low", 2)]
    ]
    log = write(
        tmp_path / "a.jsonl", *({"id": 1, "request": each, "response": response} for each in requests)
    )
    assert read(log).index.select("model", "reasoning_withheld").rows() == [
        ("a (effort=high)", True),
        ("a (effort=low)", True),
    ]


def test_a_failed_request_of_a_batch_has_no_outcome(tmp_path):
    bodies = [{"error": {"message": "Overloaded"}}, {"choices": [{"message": chat()[1]}]}]
    rows = [
        {"custom_id": n, "body": {"messages": chat()[:1]}, "response": {"body": body}, "correct": False}
        for n, body in enumerate(bodies)
    ]
    corpus = read(write(tmp_path / "a.jsonl", *rows))
    assert (corpus.index["correct"].to_list(), turns(corpus.load(1))) == ([None, False], CHAT)


def test_a_label_that_is_spelled_as_missing_leaves_the_logs_outcome(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("item_id,correct\n1,NA\n2,no\n")
    log = write(tmp_path / "a.jsonl", native(item_id=1), native(item_id=2))
    assert read(log, labels=labels).index["correct"].to_list() == [True, False]


@pytest.mark.parametrize("fault", [{"epoch": "one"}, {"metadata": [1]}, {"messages": 3}, {"input": None}])
def test_a_field_of_the_wrong_type_is_refused_where_it_stands(tmp_path, fault):
    with pytest.raises(InputError, match=r"a\.json, sample 2: "):
        read(write(tmp_path / "a.json", inspect_log(sample(1), sample(2, **fault))))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"a,2,Q", "has 3 cells"),
        (b'a,2,Q,"cut', "unexpected end"),
        (b"a,,Q,A", "item_id"),
    ],
)
def test_a_bad_csv_row_is_named(tmp_path, row, message):
    (tmp_path / "t.csv").write_bytes(b'model,id,prompt,response\na,1,Q,"two\nlines"\n' + row)
    with pytest.raises(InputError, match=f"line 4: .*{message}"):
        read(tmp_path)


def test_a_csv_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"prompt,response\n" + b"Q,A\n" * 9000 + b"Q,caf\xe9")
    with pytest.raises(InputError, match=r"t\.csv: the text is not UTF-8"):
        read(tmp_path)


def test_a_csv_that_spells_out_its_missing_values(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\nragged\n")
    rows = ["itemId,prompt,response,correct,epoch,error", "1,Q,  A,TRUE,NA,NA", "2,Q,A,FALSE,NA,Timeout"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    corpus = read(tmp_path)
    assert corpus.index.select("item_id", "correct").rows() == [("1", True), ("2", None)]
    assert turns(corpus.load(0))[1] == ("assistant", "  A")


def test_a_csv_with_spaces_decimal_commas_and_attempts_saved_as_floats(tmp_path):
    rows = ["id; prompt; response; score; trial", '1; Q; "A; B"; 0,5; 2.0', "1; Q; A; 0,25; 3.0"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    corpus = read(tmp_path, pass_score=0.5)
    assert corpus.index.select("attempt", "correct").rows() == [(2, True), (3, False)]
    assert turns(corpus.load(0)) == [("user", "Q"), ("assistant", "A; B")]


def logs_to_damage(folder):
    lines = [native(item_id=number) for number in range(3)]
    log = inspect_log(*map(sample, range(3)))
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(write(folder / "a.jsonl", *lines).read_bytes()))
    pl.DataFrame(lines).write_parquet(folder / "a.parquet")
    others = [
        write(folder / "a.json", log),
        write(folder / "list.json", lines),
        write_archive(folder / "a.eval", log),
    ]
    return [folder / "a.jsonl.gz", folder / "a.parquet", *others]


def test_a_truncated_log_is_an_error_wherever_it_is_cut(tmp_path):
    for log in logs_to_damage(tmp_path):
        data = log.read_bytes().rstrip(b"\n")
        assert len(read(log)) == 3
        for size in [*range(0, len(data), len(data) // 25), len(data) - 1]:
            folder = tmp_path / f"{log.name}-{size}"
            write(folder / "sound.jsonl", native("other"))
            (folder / log.name).write_bytes(data[:size])
            with pytest.raises(InputError, match=re.escape(f"{size}/{log.name}")):
                read(folder)


def test_a_flipped_byte_in_an_archive_never_changes_what_is_read(tmp_path):
    log = write_archive(tmp_path / "a.eval", inspect_log(*map(sample, range(2))))
    data, digest, refused = log.read_bytes(), read(log).digest, 0
    for at in range(0, len(data), 3):
        (damaged := tmp_path / f"{at}.eval").write_bytes(
            data[:at] + bytes([data[at] ^ 0x21]) + data[at + 1 :]
        )
        try:
            assert read(damaged).digest == digest, at
        except InputError:
            refused += 1
    assert refused > len(data) / 6


def test_a_line_of_code_within_a_cell_is_not_the_header(tmp_path):
    code = "Call it so:\nf(a, model, input, output, b)"
    (tmp_path / "log.csv").write_text(f'prompt,response\nHow?,"{code}"\n')
    assert turns(read(tmp_path).load(0)) == [("user", "How?"), ("assistant", code)]


def test_roles_in_capitals(tmp_path):
    messages = [turn | {"role": turn["role"].upper()} for turn in chat()]
    assert turns(read(write(tmp_path / "log.jsonl", native(messages=messages))).load(0)) == CHAT


def test_what_a_row_reports_of_its_reasoning_makes_no_other_model(tmp_path):
    rows = [
        {
            "model": "m",
            "id": n,
            "prompt": "Q",
            "response": "A",
            "thinking": "Let me think about it. " * n,
            "reasoning_tokens": n,
        }
        for n in (1, 2)
    ]
    corpus = read(write(tmp_path / "a.jsonl", *rows))
    assert corpus.index["model"].to_list() == ["m", "m"]
    assert corpus.load(1).messages[1].reasoning == rows[1]["thinking"]


def test_a_requests_option_for_thinking_still_makes_another_model(tmp_path):
    rows = [{"model": "m", "prompt": "Q", "response": "A", "thinking": each} for each in ("low", "high")]
    corpus = read(write(tmp_path / "a.jsonl", *rows))
    assert corpus.index["model"].to_list() == ["m (thinking=high)", "m (thinking=low)"]
    assert not corpus.index["reasoning_chars"].sum()


@pytest.mark.parametrize(("response", "added"), [("4, I think.", ["4, I think."]), ("answer is", [])])
def test_a_response_that_the_messages_lack_follows_them(tmp_path, response, added):
    row = {"model": "m", "messages": chat("2 + 2?", "The answer is"), "response": response}
    messages = read(write(tmp_path / "a.jsonl", row)).load(0).messages
    assert [message.text for message in messages] == ["2 + 2?", "The answer is", *added]
