"""What a reader gives: a transcript, and what is needed to set it beside those of other logs."""

import math
import re
import zlib
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct

from judge_engine.config.reading import ReadSettings
from judge_engine.io.delimited import MISSING
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.masking import mask_credentials
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import Source

OUTCOME_WORDS = {
    **dict.fromkeys(["true", "yes", "correct", "pass", "passed"], True),
    **dict.fromkeys(["false", "no", "incorrect", "fail", "failed"], False),
}
_GENERATION = (
    *("temperature", "top_p", "top_k", "do_sample", "max_tokens", "max_gen_toks", "verbosity"),
    *("reasoning_effort", "reasoning_tokens", "reasoning_mode", "effort", "thinking"),
    *("enable_thinking", "revision", "checkpoint", "model_path", "pretrained", "peft", "delta", "gguf_file"),
    *("subfolder", "lora_path", "lora_local_path", "adapter_path"),
)
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# Dates, times and addresses in memory, which a program fills in anew on each run.
_OF_THE_MOMENT = re.compile(
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
    rf"(?:\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|(?:{_DAY} )?{_MONTH}(?: {_DAY})?,? \d{{4}})"
    r"|T?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M|Z|[-+]\d\d:?\d\d)?|\b0x[\da-f]{8,16}\b"
)


class Entry(Struct, frozen=True):
    """The transcript's `model`, `benchmark` and `item_id` are "" where the log does not say."""

    transcript: Transcript
    score: float | None = None
    """Becomes the outcome through `pass_score`, where the transcript has none."""
    errored: bool = False
    """The sandbox or the API failed, so the outcome is missing whatever the score."""
    run: str = ""
    """Shared by a run and its retries. Without one, a repeated attempt is an error."""
    started: str = ""
    """Sorts runs and retries by time."""
    settings: Mapping[str, Any] = {}
    """What would make this another contestant under the same model name, such as a reasoning effort."""
    task_settings: Mapping[str, Any] = {}
    """What would make this another benchmark under the same name, such as a subset."""
    question: str = ""
    """The item apart from its prompt template, for telling whether two models were asked the same."""
    setup: Mapping[str, Any] = {}
    """The prompts and scaffold that the run was configured with, from `run_setup`. They may name the subject
    of the items, so they make another contestant only of a run that answers the same item."""


def as_score(value: object) -> float | None:
    """A number, a truth value or the spelling of either; None for anything else."""
    if isinstance(value, str):
        word = value.strip().lower()
        if re.fullmatch(r"0,\d+|1,00?", word):  # Here a comma can only mark decimals.
            word = word.replace(",", ".")
        try:
            value = OUTCOME_WORDS[word] if word in OUTCOME_WORDS else float(word)
        except ValueError:
            return None
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def is_missing(cell: object) -> bool:
    return as_text(cell).strip().lower() in MISSING


def generation_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that change what a model writes. The rest, which may hold keys, never reach a name."""
    for nested in ("llm_kwargs", "extra_body", "chat_template_kwargs", "reasoning", "output_config"):
        if isinstance(config.get(nested), dict):
            config = {**config, **config[nested]}
    return {key: config[key] for key in _GENERATION if config.get(key) not in (None, "")}


def run_setup(system_message: object = None, **others: object) -> dict[str, Any]:
    """For `Entry.setup`. Other texts may hold keys, so only their checksums reach a contestant's name."""
    setup = {
        key: value if isinstance(value, int | float) else checksum(_undated(value))
        for key, value in others.items()
        if value not in (None, "")
    }
    if message := _undated(system_message):
        setup["system_message"] = brief(mask_credentials(message))
    return setup


def _undated(value: object) -> str:
    return " ".join(_OF_THE_MOMENT.sub("…", as_text(value)).split())


def brief(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= 48 else checksum(text)


def checksum(text: str) -> str:
    return f"#{zlib.crc32(text.encode(errors='replace')):08x}"


def is_error(cell: object) -> bool:
    """Whether a row's `error` says that there was one."""
    return bool(cell) and not is_missing(cell) and as_score(cell) != 0


def choose_scorer(names: Collection[str], source: Source, settings: ReadSettings) -> str | None:
    """The scorer that the settings name, or else the log's first."""
    wanted = (settings.scorer,) if isinstance(settings.scorer, str) else settings.scorer
    if not names:
        return None
    source.used.add("scorer")
    if not wanted:
        if len(names) > 1:
            first, *others = names
            source.note(f"The outcome is {first!r}; set `scorer` to use one of {', '.join(others[:8])}")
        return next(iter(names))
    for name in wanted:
        if name in names:
            return name
    raise ValueError(f"it has no scorer {' or '.join(map(repr, wanted))}; its scorers are {', '.join(names)}")
