"""The Agent Trajectory Interchange Format, with the item and reward of a Harbor trial around it."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import SUB_AGENT, Turn, as_prompt, read_messages
from judge_engine.transcripts.readers.entry import (
    Entry,
    as_score,
    choose_scorer,
    generation_settings,
    run_setup,
)
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import Source

# For trials from before Harbor recorded whether an error leaves the reward valid.
_OWN_ENDINGS = re.compile("AgentTimeout|AgentSafetyRefusal|(Context|Output)[A-Za-z]+Exceeded")
_REASONING_COUNTS = ("reasoning_tokens", "reasoning_output_tokens", "thoughts_tokens")


def recognise(source: Source, settings: ReadSettings) -> bool:
    return source.has("schema_version", "steps") and str(source.first["schema_version"]).startswith("ATIF")


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    trial = _trial(source)
    contestant = (trial.get("config") or {}).get("agent") or {}
    rewards = (trial.get("verifier_result") or {}).get("rewards") or {}
    reward = choose_scorer(sorted(rewards, key=lambda name: name != "reward"), source, settings)
    for log in source.records():
        agent, steps = log["agent"], log["steps"]
        replies = [step for step in steps if step["source"] == "agent"] or [{}]
        # A continuation that is read alone has its task only among the copied steps.
        copied = [turn for s in steps if s.get("is_copied_context") for turn in _step(s, {}, source)]
        sampling: dict[str, Any] = {}
        for config in contestant.get("kwargs"), agent.get("extra"), replies[0]:
            sampling |= generation_settings(config or {})
        model = agent.get("model_name") or replies[0].get("model_name") or contestant.get("model_name")
        yield Entry(
            Transcript(
                model=model or "",
                benchmark=trial.get("source") or "",
                item_id=trial.get("task_name") or "",
                messages=(*as_prompt(read_messages(copied)), *read_messages(list(_run(log, source)))),
            ),
            as_score(rewards.get(reward)),
            errored=_voids_reward(trial.get("exception_info")),
            run=f"{source.path} {source.place}",
            started=trial.get("started_at") or "",
            settings=sampling | {"agent": agent["name"]},
            setup=_setup(contestant.get("kwargs") or {}),
            question=trial.get("task_name") or "",
        )


def _setup(options: dict[str, Any]) -> dict[str, Any]:
    return run_setup(**{key: value for key, value in options.items() if re.search("prompt|instruction", key)})


def _trial(source: Source) -> dict[str, Any]:
    """The result of the trial around `agent/`. Each step of a trial, in `steps/NAME/`, is an item."""
    folder = source.path.parent
    if folder.name != "agent":
        return {}
    if folder.parent.parent.name == "steps" and (trial := source.beside("../../../result.json")):
        name = folder.parent.name
        # A step that the results do not list has no reward; the trial's covers all its steps.
        own = {step["step_name"]: step for step in trial.get("step_results") or ()}.get(name, {})
        return {**trial, "verifier_result": None, **own, "task_name": f"{trial['task_name']}/{name}"}
    return source.beside("../result.json") or {}


def _voids_reward(error: Any) -> bool:
    if not error:
        return False
    if policy := error.get("policy"):
        return not policy["has_valid_reward"]
    return not _OWN_ENDINGS.match(error["exception_type"])


def _run(log: Any, source: Source) -> Iterator[Turn]:
    """The new steps of a trajectory and of those that continue it."""
    while log:
        embedded = {sub["trajectory_id"]: sub for sub in log.get("subagent_trajectories") or ()}
        for step in log["steps"]:
            if not step.get("is_copied_context"):
                yield from _step(step, embedded, source)
        log = _linked(log.get("continued_trajectory_ref"), source, "continuation")


def _step(step: Any, embedded: dict[str, Any], source: Source) -> Iterator[Turn]:
    """A sub-agent is taken out of `embedded` when first named, so that its steps are told once."""
    turn = {"role": step["source"], "content": step.get("message")}
    if step["source"] == "agent":
        counts = (step.get("metrics") or {}).get("extra") or {}
        turn["reasoning_content"] = as_text(step.get("reasoning_content"))
        turn["reasoning_withheld"] = any(map(counts.get, _REASONING_COUNTS))
        turn["tool_calls"] = [
            {"id": call.get("tool_call_id"), "name": call["function_name"], "arguments": call["arguments"]}
            for call in step.get("tool_calls") or ()
        ]
    yield turn
    for result in (step.get("observation") or {}).get("results") or ():
        for link in result.get("subagent_trajectory_ref") or ():
            sub_agent = embedded.pop(link.get("trajectory_id"), None)
            sub_agent = sub_agent or _linked(link.get("trajectory_path"), source, "sub-agent")
            yield from ({SUB_AGENT: sub_agent["agent"]["name"]} | own for own in _run(sub_agent, source))
        if result.get("content") is not None:
            yield {"role": "tool", "content": result["content"], "tool_call_id": result.get("source_call_id")}


def _linked(name: str | None, source: Source, kind: str) -> Any:
    """The trajectory in another file, which must lie in this one's folder or below."""
    if not name:
        return None
    folder = source.path.parent
    within = PurePath(os.path.relpath(PurePath(str(folder), name), str(folder)))
    path = str(folder / within.as_posix())
    if path == str(source.path) or (path in source.absorbed and kind == "continuation"):
        raise ValueError(f"its trajectories refer to each other in a circle, through {name}")
    if path in source.absorbed:
        return None
    log = None if ".." in within.parts else source.beside(within.as_posix())
    if log is None:
        source.note(f"A {kind} file is not in the trajectory's folder, so its steps are missing")
    else:
        source.absorbed.append(path)
    return log
