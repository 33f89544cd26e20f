"""Plain tables and message lists: a conversation, or a prompt and a response, in each row.

A row comes from CSV, Parquet, JSON Lines or a JSON list. A lone JSON object, such as the body of a request
to OpenAI or Anthropic, is a table of one row.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.errors import suggest
from judge_engine.io.delimited import column_key
from judge_engine.transcripts.blocks import as_text, content_text
from judge_engine.transcripts.decoding import decode, value_at
from judge_engine.transcripts.messages import completion, read_messages, reply, with_hidden_reasoning
from judge_engine.transcripts.readers.entry import Entry, as_score, generation_settings, is_error, is_missing
from judge_engine.transcripts.readers.fine_tuning import plain_rows
from judge_engine.transcripts.readers.payloads import INSTRUCTIONS, is_conversation
from judge_engine.transcripts.readers.responses import bills_reasoning, replies
from judge_engine.transcripts.readers.rows import NO_TRANSCRIPTS, has_rows, read_rows
from judge_engine.transcripts.records import Message, Transcript
from judge_engine.transcripts.source import NotALogError, Source

USUAL_NAMES = {
    "model": ("model", "model_name", "request.model", "body.model"),
    "benchmark": ("benchmark", "dataset"),
    "item_id": ("item_id", "task_id", "instance_id", "question_id", "sample_id", "problem_id", "custom_id"),
    "attempt": ("attempt", "trial", "epoch"),
    "domain": ("domain",),
    "correct": ("correct", "is_correct", "resolved", "passed", "reward", "score"),
    "messages": (
        *("messages", "conversation", "conversations", "contents", "traj"),
        *("request.messages", "body.messages", "request.contents"),
    ),
    "prompt": ("prompt", "question", "input", "problem", "request.input", "body.input", "instruction"),
    "response": ("response", "completion", "output", "choices.0.message", "candidates.0.content"),
    "reasoning": ("reasoning_content", "reasoning"),
    "options": ("options",),
    "target": ("target",),
}
_REQUEST_FIELDS = {"system", "instructions", "tools", "metadata", "choices", "request", "body"}
_SYSTEM = (*INSTRUCTIONS, "system_prompt", "system_message")
_FAILED = "$ERROR$"
"""What FastChat and Arena-Hard write in place of a reply."""


def recognise(source: Source, settings: ReadSettings) -> bool:
    return has_rows(source)


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    given = settings.columns.model_dump(exclude_none=True)
    rows = read_rows(source, USUAL_NAMES | {name: (column,) for name, column in given.items()})
    rows = rows if given.keys() & {"messages", "response"} else plain_rows(rows)
    first = next(rows, None)
    if isinstance(first, dict) and "role" in first and "messages" not in first:
        first = [first, *rows]  # The whole file is one conversation.
        source.place = ""
    if first is None:
        raise NotALogError("a table without rows")
    first = _as_row(first)
    found = _columns(first, given)
    has_messages = "messages" in found and _is_conversation(value_at(found["messages"], first))
    if not (has_messages or {"prompt", "response"} <= found.keys()):
        raise NotALogError(NO_TRANSCRIPTS)
    for name in sorted(given.keys() - found.keys()):
        raise ValueError(f"it has no column {given[name]!r} for `{name}`. {suggest(given[name], first)[:-1]}")
    source.used.add("columns")
    if "correct" not in given and found.get("correct", "correct").lower() != "correct":
        source.note(f"The outcome is the column {found['correct']!r}")

    shape, columns = first.keys(), found
    for row in map(_as_row, chain([first], rows)):
        if row.keys() != shape:
            shape, columns = row.keys(), _columns(row, given) | found
        for name in ("model", "item_id"):
            if (name in columns) != (name in found) or (
                name in found and value_at(found[name], row) in (None, "")
            ):
                raise ValueError(f"`{name}` is given in some rows and not in others")
        yield _entry(row, columns, source)


def _entry(row: dict[str, Any], columns: Mapping[str, str], source: Source) -> Entry:
    cells = {name: value_at(column, row) for name, column in columns.items()}
    if isinstance(body := value_at("response.body", cells), dict):  # As OpenAI's batches wrap it.
        cells["response"] = body
    outcome, error = cells.get("correct"), row.get("error") or value_at("response.body.error", row)
    score = as_score(outcome)
    if score is None and not is_missing(outcome):
        raise ValueError(f"the outcome is {outcome!r}, where true, false or a number is needed")
    options = _parsed(cells.get("options")) or ()
    used = _REQUEST_FIELDS.union(column.partition(".")[0] for column in columns.values())
    metadata = _parsed(row.get("metadata"))
    item_id = _label(cells.get("item_id"))
    if not item_id and source.path.name.endswith(".traj.json"):
        item_id = source.path.name.removesuffix(".traj.json")
    request = next((row[key] for key in ("request", "body") if isinstance(row.get(key), dict)), row)
    if "messages" not in cells and column_key(columns.get("prompt", "")) in ("input", "instruction"):
        cells["prompt"] = _instructed(row, cells["prompt"])
    # A client may fit `max_tokens` to each request, and a row counts the `reasoning_tokens` that were used.
    sampling = request | {"max_tokens": None} | row
    sampling["reasoning_tokens"] = None if request is row else request.get("reasoning_tokens")
    if isinstance(thinking := row.get("thinking"), str) and " " in thinking:  # One word is an option.
        cells["reasoning"], sampling["thinking"] = cells.get("reasoning") or thinking, None
    messages = _messages(request, cells)
    if bills_reasoning(row) or bills_reasoning(cells.get("response")):
        messages = with_hidden_reasoning(messages)
    return Entry(
        Transcript(
            model=_label(cells.get("model")),
            benchmark=_label(cells.get("benchmark")),
            item_id=item_id,
            attempt=_attempt(cells.get("attempt")),
            domain=_label(cells.get("domain")),
            messages=messages,
            options=(options,) if isinstance(options, str) else tuple(map(as_text, _values(options))),
            target=as_text(cells.get("target")),
            metadata={k: v for k, v in row.items() if k not in used}
            | (metadata if isinstance(metadata, dict) else {}),
        ),
        score,
        errored=is_error(error) or cells.get("response") == _FAILED,
        # A file that is one conversation is a run of its own, as an agent's trajectory is.
        run="" if source.place else str(source.path),
        settings=generation_settings(sampling),
    )


def _instructed(row: dict[str, Any], prompt: Any) -> Any:
    """In Alpaca's form, the prompt is an `instruction` and its `input`, after any `history` of exchanges."""
    spelled = {column_key(key): value for key, value in row.items()}
    if not spelled.get("instruction") or _is_conversation(prompt):
        return prompt
    parts = (as_text(spelled.get(key)) for key in ("instruction", "input", "context"))
    history = _parsed(spelled.get("history")) or ()
    earlier = [turn for pair in history for turn in zip(("user", "assistant"), pair, strict=True)]
    turns = [*earlier, ("user", "\n\n".join(filter(None, parts)))]
    return [{"role": role, "content": content} for role, content in turns]


def _messages(request: dict[str, Any], cells: dict[str, Any]) -> tuple[Message, ...]:
    given, response = cells.get("messages", cells.get("prompt")), cells.get("response")
    is_chat = "messages" in cells or _is_conversation(given)
    turns = (
        _parsed(given)
        if is_chat
        else [{"role": "user", "content": given if _is_blocks(given) else as_text(given)}]
    )
    messages = read_messages(turns)
    system = next(filter(None, map(request.get, _SYSTEM)), None)
    opening = [
        m for m in read_messages([{"role": "system", "content": system}]) if m.text and m not in messages[:1]
    ]
    if isinstance(response, dict):
        response = replies(response) or response
    if not isinstance(response, str) and (_is_conversation(response) or _is_conversation([response])):
        answer = read_messages(response if isinstance(response, list) else [response])
        return (*opening, *messages, *([] if _ends_with(messages, answer) else answer))
    if "response" not in cells or ("messages" in cells and (not response or _holds(messages, response))):
        return (*opening, *messages)
    reasoning = cells.get("reasoning")  # It may also be a flag, or a request's options.
    if not isinstance(reasoning, str) or reasoning.lower() in ("true", "false"):
        reasoning = ""
    if not (is_chat or reasoning) and isinstance(response, str):
        return (*opening, *completion(messages[-1].text, response))
    content = response if _is_blocks(response) else as_text(response)
    return (
        *opening,
        *messages,
        *read_messages([{"role": "assistant", "content": content, "reasoning": reasoning}]),
    )


def _holds(messages: Sequence[Message], response: Any) -> bool:
    """Whether the messages end with a reply, and the response is only a copy or a part of one."""
    if not messages or messages[-1].role != "assistant":
        return False
    said = reply(content_text(response) if _is_blocks(response) else as_text(response)).text.strip()
    return any(said in message.text for message in messages if message.role == "assistant")


def _ends_with(messages: Sequence[Message], answer: Sequence[Message]) -> bool:
    """Whether a log put the response among the messages too, where it may lack its reasoning."""
    ours, theirs = ([(m.role, m.text, m.tool_calls) for m in turns[-1:]] for turns in (messages, answer))
    return ours == theirs


def _is_blocks(value: Any) -> bool:
    """Whether a cell is a message's content, and no list that is itself the question or the answer."""
    blocks = value if isinstance(value, list) else ()
    return any(
        isinstance(block, dict) and block.get("type") in ("text", "input_text", "tool_use")
        for block in blocks
    )


def _columns(row: dict[str, Any], given: Mapping[str, str]) -> dict[str, str]:
    """The row's column for each thing that it holds."""
    spellings = {column_key(key): key for key in row}
    found = {}
    for name, usual in USUAL_NAMES.items():
        candidates = (
            [given[name]] if name in given else [spellings.get(column_key(each), each) for each in usual]
        )
        if column := next((c for c in candidates if c in row or value_at(c, row) is not None), None):
            found[name] = column
    # An API's reply has an `id` too, which is new each time and names no item.
    if not {"item_id"} & (found.keys() | given.keys()) and "id" in spellings and "usage" not in row:
        found["item_id"] = spellings["id"]
    return found


def _is_conversation(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.match(r"""\s*\[\s*\{.*?["'](role|from)["']\s*:""", value, re.DOTALL))
    return is_conversation(value)


def _parsed(value: Any) -> Any:
    """The list or object that a CSV cell holds as JSON, or as Python prints it, which pandas does."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (decode, ast.literal_eval):
            with suppress(ValueError, SyntaxError, MemoryError):
                return parse(value.strip())
    return value


def _attempt(value: Any) -> int:
    if is_missing(value):
        return 1
    if not (number := re.fullmatch(r"(\d+)(\.0*)?", _label(value))):
        raise ValueError(f"the attempt is {value!r}, where a whole number is needed")
    return int(number[1])


def _values(options: Any) -> Any:
    return options.values() if isinstance(options, dict) else options


def _label(value: Any) -> str:
    """`1`, `1.0` and `"1"` are one name: a column with gaps is often saved as floats."""
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _as_row(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"messages": value}
