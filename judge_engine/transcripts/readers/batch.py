"""The result files of OpenAI's and Anthropic's batch APIs, each joined by `custom_id` to its requests."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.io.compression import DAMAGED
from judge_engine.io.objects import Location
from judge_engine.transcripts.messages import read_messages, with_hidden_reasoning
from judge_engine.transcripts.readers.entry import Entry, generation_settings
from judge_engine.transcripts.readers.payloads import received, sent
from judge_engine.transcripts.readers.responses import bills_reasoning
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import NotALogError, Source

Requests = dict[str, dict[str, Any]]

_REQUEST_FOLDERS = re.compile(r"input|request|^in$", re.IGNORECASE)
_RESULT_FOLDERS = re.compile(r"output|result|response|error|^out$", re.IGNORECASE)


def recognise(source: Source, settings: ReadSettings) -> bool:
    match source.row:
        case {"body": _, "response": _} | {"request": _} | {"messages": _} | {"prompt": _}:
            return False  # Joined already, and so a table.
        case {"custom_id": _, "response": None | {"body": _} | {"status_code": _}}:
            return True
        case {"custom_id": _, "result": {"type": _}}:
            return True
    return _holds_requests(source)


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    if _holds_requests(source):
        raise NotALogError("a batch's requests, which are read along with its file of results")
    models = {row["custom_id"]: _response(row).get("model") for row in source.records()}
    source.place = ""
    requests = _find_requests(source, models)
    if unanswered := len(requests) - len(models):
        source.note(f"{unanswered:,} requests of a batch have no result in this file")
    for row in source.records():
        request, response = requests[row["custom_id"]], _response(row)
        if "data" in response:
            raise NotALogError("a batch of embeddings or images")
        for attempt, choice in enumerate(response.get("choices") or [None], 1):
            reply = received(response | {"choices": [choice]} if choice else response or None)
            messages = read_messages(sent(request) + reply)
            yield Entry(
                Transcript(
                    # A request that failed has no other name, and must count against the same model.
                    model=request.get("model") or response.get("model") or "",
                    benchmark="",
                    item_id=str(row["custom_id"]),
                    attempt=attempt,
                    messages=with_hidden_reasoning(messages) if bills_reasoning(response) else messages,
                ),
                errored=not response,
                run=str(source.path),
                settings=generation_settings(request | {"max_tokens": None}),
            )


def _response(row: dict[str, Any]) -> dict[str, Any]:
    """Empty for a request that failed, expired or was cancelled."""
    match row:
        case {"result": {"type": "succeeded", "message": dict(message)}}:
            return message
        case {"response": {"body": dict(body)} as response} if not (row.get("error") or body.get("error")):
            return body if response.get("status_code", 200) == 200 else {}
    return {}


def _holds_requests(source: Source) -> bool:
    match source.first:
        case {"requests": [first, *_]} | [first, *_] | first:
            return (
                isinstance(first, dict)
                and "custom_id" in first
                and first.keys() <= {"custom_id", "method", "url", "body", "params"}
                and isinstance(first.get("body", first.get("params")), dict)
            )


def _requests(source: Source) -> Requests:
    rows = (row for record in source.records() for row in record.get("requests", [record]))
    return {row["custom_id"]: row["body" if "body" in row else "params"] for row in rows}


def _find_requests(source: Source, models: dict[str, str | None]) -> Requests:
    """Those of a file that has a request for every result.

    Batches often reuse their ids. So a namesake, such as `law_input` for `law_output`, comes first. Any other
    file must name the results' model, and no further one may fit them with different requests.
    """
    own = _batch_name(source.path)
    found: tuple[Location, Requests] | None = None
    for path in sorted(_neighbours(source), key=lambda path: _batch_name(path) != own):
        if not _is_request_file(path):
            continue
        with source.side(path) as side:
            requests = _requests(side)
        if not models.keys() <= requests.keys():
            continue
        if _batch_name(path) == own:
            found = path, requests
            break
        if all(_is_version(model, requests[id].get("model")) for id, model in models.items()):
            if found and any(found[1][id] != requests[id] for id in models):
                raise ValueError(
                    f"its requests could be those of {found[0].name} or {path.name}; "
                    "name each pair alike, as in a_input.jsonl and a_output.jsonl"
                )
            found = found or (path, requests)
    if found is None:
        raise NotALogError(
            "a batch's results, without its file of requests; "
            "put the two side by side, as in a_input.jsonl and a_output.jsonl"
        )
    source.absorbed.append(str(found[0]))
    return found[1]


def _is_version(answered: str | None, asked: str | None) -> bool:
    return not answered or answered.startswith(re.sub(r"-(latest|0)$", "", asked or ""))


def _neighbours(source: Source) -> Iterator[Location]:
    """The JSON files in this folder, and in any such as `inputs` beside it."""
    folder = source.path.parent
    beside = source.files_in(folder.parent) if _RESULT_FOLDERS.search(folder.name) else ()
    for each in dict.fromkeys([folder, *(path for path in beside if _REQUEST_FOLDERS.search(path.name))]):
        for path in source.files_in(each):
            if path != source.path and {".json", ".jsonl"}.intersection(path.suffixes) and path.is_file():
                yield path


def _batch_name(path: Location) -> str:
    name = path.name.lower().partition(".json")[0]
    return re.sub(r"(?:input|output|request|result|response|error)s?|[\W_]", "", name)


def _is_request_file(path: Location) -> bool:
    # A damaged neighbour is reported when it is read itself.
    with suppress(ValueError, OSError, RecursionError, *DAMAGED):
        return _holds_requests(Source(path))
    return False
