"""lm-evaluation-harness: `samples_TASK_TIME.jsonl`, with the model named in `results_TIME.json`."""

import json
import math
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.decoding import decode
from judge_engine.transcripts.messages import as_prompt, completion, read_messages, reply
from judge_engine.transcripts.readers.entry import (
    Entry,
    as_score,
    choose_scorer,
    generation_settings,
    run_setup,
)
from judge_engine.transcripts.records import Message, Transcript
from judge_engine.transcripts.source import Source

_NAME = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d\-:]+(?:\.\d+)?)\.json")
_NOT_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics"}
_NOT_OUTCOMES = re.compile("_hash$|perplexity|bits_per_byte|brier_score|^bypass$")
# A chat template's tokens give the model's family away.
_TEMPLATE = re.compile(
    r"(?:<\|im_start\|>|<start_of_turn>)(?:system|user|assistant|model)?|<\|start_header_id\|>\w+"
    r"|<[|｜][\w▁]+[|｜]>|<(?:bos|eos|end_of_turn|/?s)>|\[/?INST\]|<</?SYS>>"
)


def recognise(source: Source, settings: ReadSettings) -> bool:
    return {"doc_id", "arguments", "resps"} <= source.row.keys()


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    task, started, results = _run(source)
    config = results.get("config") or {}
    arguments = config.get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(pair.partition("=")[::2] for pair in arguments.split(","))
    model = results.get("model_name") or arguments.get("pretrained") or arguments.get("model") or ""
    contestant = generation_settings(arguments)
    if shots := (results.get("n-shot") or {}).get(task):
        contestant["shots"] = shots
    if results.get("chat_template"):
        contestant["chat_template"] = True
    setup = run_setup(results.get("system_instruction"))

    # `filter` chooses among a task's filters. Most tasks in a folder have only one.
    has_choice = settings.filter and len({sample.get("filter") for sample in source.records()}) > 1
    filters: dict[str, None] = {}
    seen = set()
    for sample in source.records():
        filters[name := sample.get("filter", "")] = None
        if name != (settings.filter if has_choice else next(iter(filters))):
            continue
        if not name and sample["doc_id"] in seen:
            source.note("Documents come again for filters that the log does not name; the first is read")
            continue
        seen.add(sample["doc_id"])
        metrics = sample.get("metrics") or [key for key in sample if key not in _NOT_METRICS]
        usable = [m for m in metrics if not _NOT_OUTCOMES.search(m) and as_score(sample.get(m)) is not None]
        metric = choose_scorer(usable, source, settings)
        requests = sample["arguments"]
        if isinstance(requests, dict):
            requests = [list(request.values()) for request in requests.values()]
        target = as_text(sample.get("target"))
        options: tuple[str, ...] = ()
        if len(requests[0]) > 1 and isinstance(requests[0][1], str):
            source.note(
                "A log-likelihood task has no generated text; the likeliest option stands as the reply"
            )
            messages, options, target = _choice(sample, requests, metric)
        else:
            messages = _generation(sample, requests[0], source, is_whole="think_end_token" not in arguments)
        sampling = requests[0][1] if len(requests[0]) > 1 and isinstance(requests[0][1], dict) else {}
        yield Entry(
            Transcript(
                model=model,
                benchmark=task,
                item_id=str(sample["doc_id"]),
                messages=messages,
                options=options,
                target=target,
                metadata=sample.get("doc") or {},
            ),
            as_score(sample[metric]) if metric else None,
            run=str(source.path),
            started=started,
            settings=contestant | generation_settings(sampling),
            setup=setup,
            question=json.dumps(sample["doc"], sort_keys=True) if sample.get("doc") else "",
        )

    source.place = ""
    if not seen:
        raise ValueError(f"it has no filter {settings.filter!r}; its filters are {', '.join(filters)}")
    if settings.filter in filters:
        source.used.add("filter")
    if len(filters) > 1 and not settings.filter:
        first, *others = filters
        source.note(f"The filter is {first!r}; set `filter` to use one of {', '.join(others)}")
    if len(seen) < ((results.get("n-samples") or {}).get(task) or {}).get("effective", 0):
        source.note("The file holds fewer samples than its results file counts, so it may be cut short")


def _run(source: Source) -> tuple[str, str, dict[str, Any]]:
    """The task, the time and the results file."""
    if found := _NAME.match(source.path.name):
        task, time = found.groups()
        # With `--output_path NAME.json`, the results are in NAME_TIME.json.
        names = [f"results_{time}.json", *sorted(p.name for p in source.path.parent.glob(f"*_{time}.json"))]
        return task, time, next(filter(None, map(source.beside, names)), {})
    # Up to 0.4.2: MODELARGS_TASK.jsonl beside results.json.
    results = source.beside("results.json") or {}
    tasks = [task for task in results.get("results", ()) if source.path.stem.endswith(f"_{task}")]
    return max(tasks, key=len, default=source.path.stem), "", results


def _prompt(context: Any) -> tuple[Message, ...]:
    if isinstance(context, list) and context and isinstance(context[0], str):
        context = context[0]
    if isinstance(context, str) and re.match(r'\[\{"(role|content)"', context):
        context = decode(context)
    if isinstance(context, list):
        return as_prompt(read_messages(context))
    return (Message("user", _TEMPLATE.sub("", context).strip()),)


def _generation(sample: Any, request: Any, source: Source, *, is_whole: bool) -> tuple[Message, ...]:
    """A reply is not whole if the harness was told to cut the reasoning off it."""
    replies = sample["resps"][0]
    if len(replies) > 1:
        source.note("Each item has several replies but one outcome; the first reply is read")
    given, text = _prompt(request[0]), as_text(replies[0]) if len(request) > 1 else ""
    if not given or given[-1].role != "user":
        return (*given, reply(text))
    asked, said = completion(given[-1].text, text)
    return (*given[:-1], asked, said if is_whole else reply(text))


def _choice(
    sample: Any, requests: list[Any], metric: str | None
) -> tuple[tuple[Message, ...], tuple[str, ...], str]:
    """The messages, the options and the target of a task that compares the options' likelihoods."""
    likelihoods = [float(response[0][0]) for response in sample["resps"]]
    # For mutual information, each option is asked again without its context.
    requests = [request for request in requests if request[0] or not requests[0][0]]
    context, choices = requests[0][0], [request[1].removeprefix(" ") for request in requests]
    options = tuple(choice.strip() for choice in choices)
    if len(set(options)) == 1 < len(options):  # As in WinoGrande, the options are in the contexts.
        choices = [request[0] for request in requests]
        words = zip(*(choice.split(" ") for choice in choices), strict=False)
        context = " ".join(same[0] for same in takewhile(lambda each: len(set(each)) == 1, words))
        options = tuple((request[0].removeprefix(context) + request[1]).strip() for request in requests)
    target = as_text(sample.get("target"))
    if len(options) == 1:
        return (*_prompt(context), Message("assistant")), options, target
    chosen = _likeliest(likelihoods, choices, metric)
    is_right = as_score(sample.get(metric or ""))
    return (
        (*_prompt(context), Message("assistant", options[chosen])),
        options,
        _gold(target, options, chosen, is_right),
    )


def _likeliest(likelihoods: list[float], choices: list[str], metric: str | None) -> int:
    """The option that this metric takes for the model's, as in `ConfigurableTask.process_results`."""

    def merit(at: int) -> float:
        if metric == "acc_mutual_info":
            return likelihoods[at] - likelihoods[len(choices) + at]
        lengths = {"acc_norm": len(choices[at]), "acc_bytes": len(choices[at].encode(errors="replace"))}
        length = lengths.get(metric or "", 1)
        return likelihoods[at] / length if length else -math.inf

    return max(range(len(choices)), key=merit)


def _gold(target: str, options: tuple[str, ...], chosen: int, is_right: float | None) -> str:
    """The right options' text. The log writes an index and an option that is a number alike."""
    if not re.fullmatch(r"\d+|\[\d+(, \d+)*\]", target):
        return target
    indices = [int(index) for index in re.findall(r"\d+", target)]
    if max(indices) >= len(options) or (target in options and is_right == (chosen not in indices)):
        return target
    return "\n".join(options[index] for index in indices)
