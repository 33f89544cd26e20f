"""Inspect's logs: `.eval`, a zip archive with a member per sample, and `.json`, one document."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from string import ascii_uppercase
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.io.compression import check_expansion, zipfile
from judge_engine.io.objects import Location
from judge_engine.transcripts.blocks import as_text, content_text
from judge_engine.transcripts.decoding import MAX_RECORD_BYTES, check_record_size, decode
from judge_engine.transcripts.messages import as_prompt, read_messages, with_hidden_reasoning
from judge_engine.transcripts.readers.entry import (
    Entry,
    as_score,
    choose_scorer,
    generation_settings,
    run_setup,
)
from judge_engine.transcripts.readers.inspect_events import whole_conversation
from judge_engine.transcripts.records import Message, Transcript
from judge_engine.transcripts.source import Source

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_HEADERS = ("header.json", "_journal/start.json")  # The first is written only when the run ends.


def recognise_archive(source: Source, settings: ReadSettings) -> bool:
    is_zip = source.head.startswith(b"PK\x03\x04")
    return source.path.suffix == ".eval" or (is_zip and any(h.encode() in source.head for h in _HEADERS))


def read_archive(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    with zipfile.ZipFile(source.file) as archive:
        # A sample that was run again is appended under the same name, and the last one stands.
        members = {member.filename: member for member in archive.infolist()}
        check_expansion(source.file, sum(member.file_size for member in members.values()), MAX_RECORD_BYTES)

        # The directory has no checksum, and damage to it could hide a sample. Each member repeats its name.
        for member in members.values():
            if b"PK\x01\x02" in member.comment + member.extra:
                raise zipfile.BadZipFile("its directory is damaged")
            if not _is_sample(member.filename):
                archive.open(member).close()

        def load(name: str) -> Any:
            source.place = name
            check_record_size(members[name].file_size)
            with archive.open(members[name]) as file:
                return decode(file.read(members[name].file_size + 1))

        if (header := next((name for name in _HEADERS if name in members), None)) is None:
            raise ValueError("the archive has no Inspect header")
        names = list(filter(_is_sample, members))
        if any(re.search(r"_epoch_\d+/sample\.json$", name) for name in names):
            raise ValueError("it comes from `inspect log convert-chunked`; use the log that was converted")
        yield from _entries({"status": "started"} | load(header), map(load, names), source, settings)


def _is_sample(name: str) -> bool:
    return name.startswith("samples/") and name.endswith(".json")


def recognise_json(source: Source, settings: ReadSettings) -> bool:
    return (
        source.has("eval")
        and isinstance(spec := source.first["eval"], dict)
        and spec.keys() >= {"task", "model"}
    )


def read_json(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    def samples() -> Iterator[Any]:
        found = (value for key, value in source.members() if key == "samples" and value)
        for number, sample in enumerate(found, 1):
            source.place = f"sample {number}"
            yield sample
            source.place = f"after sample {number}"

    return _entries(source.first, samples(), source, settings)


def _entries(log: Any, samples: Iterable[Any], source: Source, settings: ReadSettings) -> Iterator[Entry]:
    spec = log["eval"]
    source.model = spec["model"]
    if (status := log.get("status", "success")) != "success":
        source.note(f"The run's status is {status!r}; the samples that it logged are read")
    plan = log.get("plan") or {}
    config = plan.get("config", {}) | (spec.get("model_generate_config") or {})
    contestant = generation_settings((spec.get("model_args") or {}) | config)
    contestant["solver"] = "+".join(step["solver"] for step in plan.get("steps", ()))
    setup, task_settings = _setup(plan, config), _task_settings(spec, plan, config)
    source.metadata = {key: spec[key] for key in ("task_args", "tags") if spec.get(key)}
    source.metadata |= log.get("metadata") or spec.get("metadata") or {}
    started = datetime.fromisoformat(spec["created"]).astimezone(UTC).isoformat()
    run, scorer = _run(spec, source.path), None
    for sample in samples:
        errored = bool(sample.get("error") or sample.get("invalidation"))
        scores = _scores(sample)
        if scorer is None and not errored:
            scorer = choose_scorer(_headline_first(scores, spec), source, settings)
        if _fell_back(sample, spec["model"]):
            source.note("Samples that a fallback model answered count as errors of the model that was asked")
            errored = True
        value = scores.get(scorer or "")
        score = _GRADES[value] if isinstance(value, str) and value in _GRADES else as_score(value)
        if score is None and isinstance(value, str | list):
            source.note(f"Some values of {scorer!r} are neither grades nor numbers, and give no outcome")
        transcript, question = _transcript(sample, spec)
        yield Entry(
            transcript,
            score,
            errored=errored,
            run=run,
            started=started,
            settings=contestant,
            task_settings=task_settings,
            setup=setup,
            question=question,
        )


def _fell_back(sample: Any, model: str) -> bool:
    """Graders' fallbacks are listed too. Each has the API's name for its model, which may add a date."""
    return any(model.rpartition("/")[2] in each["model"] for each in sample.get("model_fallbacks") or ())


def _parameters(plan: Any) -> Iterator[tuple[str, str, Any]]:
    """Each solver's arguments, without the defaults, which differ between versions of Inspect."""
    for step in plan.get("steps", ()):
        for key, value in (step.get("params_passed", step.get("params")) or {}).items():
            yield step["solver"].rpartition("/")[2], key, value


def _setup(plan: Any, config: dict[str, Any]) -> dict[str, Any]:
    given = defaultdict(list)
    for solver, key, value in _parameters(plan):
        given[f"{solver}.{key}"].append(value)
    system = [config.get("system_message"), *given.pop("system_message.template", ())]
    others = {key: values[0] if len(values) == 1 else values for key, values in given.items()}
    return run_setup(content_text(system), **others)


def _task_settings(spec: Any, plan: Any, config: dict[str, Any]) -> dict[str, Any]:
    """An argument that is a solver's prompt, as in a sweep of prompts, leaves the task the same."""
    given = [("message", config.get("system_message")), *(each[1:] for each in _parameters(plan))]
    prompts = [value for key, value in given if value and re.search("template|prompt|message", key)]
    return {key: value for key, value in (spec.get("task_args") or {}).items() if value not in prompts}


def _run(spec: Any, path: Location) -> str:
    """Retries share a task id. Shards, `NAME.shards/K/*`, and their merged log, `NAME.eval`, share a name."""
    if spec.get("shards"):
        return path.stem.removesuffix("-recovered")
    if path.parent.parent.suffix == ".shards":
        return path.parent.parent.stem
    return spec.get("task_id") or str(path)


def _headline_first(names: Iterable[str], spec: Any) -> list[str]:
    headline = spec.get("headline_metric") or {}
    scorer, key = headline.get("scorer"), headline.get("score")
    return sorted(
        names, key=lambda name: (name != f"{scorer}.{key}", scorer not in (name, name.split(".")[0]))
    )


def _scores(sample: Any) -> dict[str, Any]:
    """By scorer, or by `scorer.key` where one gives a dictionary. The oldest logs have a single `score`."""
    scores = sample.get("scores") or ({"score": sample["score"]} if sample.get("score") else {})
    values: dict[str, Any] = {}
    for name, score in scores.items():
        value = score.get("value")
        values |= {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
    return values


def _transcript(sample: Any, spec: Any) -> tuple[Transcript, str]:
    older = sample.get("transcript") or {}
    attachments = sample.get("attachments") or older.get("content") or {}
    sample.setdefault("events", older.get("events", []))
    given = _resolve(sample["input"], attachments)
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    turns = whole_conversation(sample, spec["model"], lambda value: _resolve(value, attachments)) or given
    opening = max((at + 1 for at, turn in enumerate(turns) if turn.get("source") == "input"), default=0)
    if any(turn.get("source") == "generate" for turn in turns[:opening]):
        opening = 0
    output = sample.get("output") or {}
    if not any(turn["role"] == "assistant" for turn in turns[opening:]):
        # A solver that calls a model by its own means may set the output and nothing else.
        replies = [_resolve(choice["message"], attachments) for choice in (output.get("choices") or ())[:1]]
        turns = [*turns, *(turn for turn in replies if turn["content"] and turn not in turns)]
    messages = (*as_prompt(read_messages(turns[:opening])), *read_messages(turns[opening:]))
    if (output.get("usage") or {}).get("reasoning_tokens"):
        messages = with_hidden_reasoning(messages)
    target = sample.get("target")
    options, targets = _as_shown(
        [*map(as_text, sample.get("choices") or ())],
        target if isinstance(target, list) else [as_text(target)],
        messages,
    )
    transcript = Transcript(
        model=spec["model"],
        benchmark=spec["task"],
        item_id=str(sample["id"]),
        attempt=sample.get("epoch", 1),
        messages=messages,
        options=tuple(options),
        target="\n".join(targets),
        metadata=sample.get("metadata") or {},
    )
    return transcript, "".join(content_text(turn["content"]) for turn in given if turn["role"] == "user")


def _as_shown(
    options: list[str], targets: list[str], messages: Sequence[Message]
) -> tuple[list[str], list[str]]:
    """The options and the right letters as the model saw them, where a solver shuffled them."""
    asked = next((message.text for message in messages if message.role == "user"), "") + "\n"
    places = [asked.rfind(f") {option}\n") for option in options]
    letters = dict(zip(ascii_uppercase, (asked[at - 1] for at in places if at > 0), strict=False))
    if len(letters) != len(options) or set(letters) != set(letters.values()):
        return options, targets
    shown = sorted(zip(letters.values(), options, strict=True))
    return [option for _, option in shown], [letters.get(target, target) for target in targets]


def _resolve(value: Any, attachments: dict[str, str]) -> Any:
    """`value` with the long texts that Inspect stores once put back in place."""
    if not attachments:
        return value
    if isinstance(value, str):
        is_reference = value.startswith(("attachment://", "tc://"))
        return attachments.get(value.partition("://")[2], value) if is_reference else value
    if isinstance(value, list):
        return [_resolve(part, attachments) for part in value]
    if isinstance(value, dict):
        return {key: _resolve(part, attachments) for key, part in value.items()}
    return value
