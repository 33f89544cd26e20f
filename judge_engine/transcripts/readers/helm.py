"""HELM: a run's `scenario_state.json`, with `run_spec.json` and `per_instance_stats.json` beside it."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import as_prompt, read_messages, reply
from judge_engine.transcripts.readers.entry import (
    Entry,
    as_score,
    choose_scorer,
    generation_settings,
    run_setup,
)
from judge_engine.transcripts.readers.helm_metrics import outcomes
from judge_engine.transcripts.records import Message, Transcript
from judge_engine.transcripts.source import Source

_NOT_THE_TASK = {
    *("model", "model_deployment", "method", "groups", "data_augmentation", "max_train_instances"),
    *("temperature", "stop", "max_tokens", "increase_max_tokens", "num_output_tokens"),
    *("output_format_instructions", "follow_format_instructions", "prompt"),
}
_PROMPT = ("instructions", "global_prefix", "global_suffix")


def recognise(source: Source, settings: ReadSettings) -> bool:
    return source.has("adapter_spec", "request_states")


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    adapter = source.first["adapter_spec"]
    run_spec = source.beside("run_spec.json") or {}
    benchmark = _benchmark(run_spec)
    setup = run_setup(**{key: adapter.get(key) for key in _PROMPT})
    contestant = generation_settings(adapter) | {k: adapter.get(k) for k in ("method", "max_train_instances")}
    statistics: dict[tuple[str, int], dict[str, Any]] = {}
    for row in source.beside("per_instance_stats.json") or ():
        # An instance has one row for each class of metric.
        found = statistics.setdefault((_item(row["instance_id"], row), row["train_trial_index"]), {})
        for stat in row["stats"]:
            found.setdefault(stat["name"]["name"], stat.get("mean"))
    names = {name: None for found in statistics.values() for name in found}
    offered = names if settings.scorer else outcomes(run_spec, names)
    metric = choose_scorer(offered, source, settings)
    if names and not metric:
        source.note("No statistic is known to be an outcome; name one with `scorer`")

    states = (value for key, value in source.members() if key == "request_states")
    for (item, trial), group in groupby(states, _attempt):
        source.place = f"instance {item}"
        requests = [state for state in group if state.get("request_mode") != "calibration"]
        instance, first = requests[0]["instance"], requests[0]
        references = [as_text(reference["output"]["text"]) for reference in instance["references"]]
        right = ("correct" in reference["tags"] for reference in instance["references"])
        separate = first.get("reference_index") is not None
        if separate:
            source.note("The options were scored by likelihood, so there is no generated text")
        yield Entry(
            Transcript(
                model=adapter["model"],
                benchmark=benchmark,
                item_id=item,
                attempt=trial + 1,
                messages=(Message("user", instance["input"]["text"]),) if separate else _messages(first),
                options=tuple(references if separate else (first.get("output_mapping") or {}).values()),
                target="\n".join(text for text, is_right in zip(references, right, strict=True) if is_right),
                metadata={"split": instance.get("split"), **(instance.get("extra_data") or {})},
            ),
            as_score(statistics.get((item, trial), {}).get(metric or "")),
            errored=not all((state.get("result") or {}).get("success") for state in requests),
            run=str(source.path),
            settings=contestant,
            setup=setup,
            question=instance["input"].get("text", ""),
        )


def _benchmark(run_spec: Any) -> str:
    """The run's name, without the parts that say who answered and how."""
    scenario, _, rest = run_spec.get("name", "").partition(":")
    parts = [part for part in re.split(r",(?=\w+=)", rest) if part.partition("=")[0] not in _NOT_THE_TASK]
    return ":".join(filter(None, [scenario, ",".join(parts)]))


def _item(instance_id: str, holder: Any) -> str:
    """A perturbed instance keeps its original's id, but asks another question."""
    perturbation = holder.get("perturbation") or {}
    parts = (v for k, v in sorted(perturbation.items()) if k not in ("computed_on", "robustness", "fairness"))
    return "/".join([instance_id, *(as_text(part) for part in parts if part is not None)])


def _attempt(state: Any) -> tuple[str, int]:
    return _item(state["instance"]["id"], state["instance"]), state["train_trial_index"]


def _messages(state: Any) -> tuple[Message, ...]:
    request = state["request"]
    media = (request.get("multimodal_prompt") or {}).get("media_objects") or ()
    prompt = request.get("prompt") or [{"type": m["content_type"], "text": m.get("text")} for m in media]
    turns = request.get("messages") or [{"role": "user", "content": prompt}]
    completions = (state.get("result") or {}).get("completions") or ()
    replies = (reply(c["text"], (c.get("thinking") or {}).get("text") or "") for c in completions[:1])
    return (*as_prompt(read_messages(turns)), *replies)
