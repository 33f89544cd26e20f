"""The answers of MT-Bench and Arena-Hard. Until Arena-Hard 2, the questions are in a file of their own."""

from collections.abc import Iterator
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.io.objects import Location
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import Turn, read_messages
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import NotALogError, Source

_QUESTIONS = "question.jsonl"
_FAILED = ("ERROR", "$ERROR$")
"""What the two tools write in place of an answer that they could not get."""


def recognise(source: Source, settings: ReadSettings) -> bool:
    match source.first:
        case {"question_id": _, "choices": [{"turns": list()}, *_]} | {"uid": _, "ans_id": _, "messages": _}:
            return True
    return False


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    if "reference_answer" in (source.path.parent.name, source.path.parent.parent.name):
        raise NotALogError("reference answers, which are written for the judge")
    folder, questions = _questions(source)
    benchmark = folder.name if questions and folder.parent.name == "data" else ""
    if not questions and not source.has("messages"):
        raise ValueError(f"the questions are missing; put {_QUESTIONS} beside it or beside `model_answer`")
    for row in source.records():
        question = questions.get(item := _id(row), {})
        if not question and "messages" not in row:
            raise ValueError(f"{folder / _QUESTIONS} has no question {item}")
        conversations = [_turns(question, choice) for choice in row.get("choices", ())] or [row["messages"]]
        for attempt, given in enumerate(conversations, 1):
            turns = [_opened(turn) for turn in given]
            answered = [
                turn for turn in turns if turn["role"] != "assistant" or turn["content"] not in _FAILED
            ]
            yield Entry(
                Transcript(
                    model=row.get("model_id") or row.get("model") or "",
                    benchmark=benchmark,
                    item_id=item,
                    attempt=attempt,
                    messages=read_messages(answered),
                    target="\n\n".join(map(as_text, question.get("reference") or ())).strip(),
                    metadata={
                        k: question[k] for k in ("category", "subcategory", "cluster") if k in question
                    },
                ),
                errored=len(answered) < len(turns),
                # The tools append to a file, so a question that is asked again has a second line.
                run=f"{source.path} {source.place}",
                started=as_text(row.get("tstamp")),
            )


def _questions(source: Source) -> tuple[Location, dict[str, Any]]:
    """The benchmark's folder and its questions. An answer file lies at most two folders below them."""
    folder = source.path
    for _ in range(3):
        folder = folder.parent
        with source.side(folder / _QUESTIONS) as side:
            if side.path.is_file():
                return folder, {_id(row): row for row in side.records()}
    return folder, {}


def _id(row: dict[str, Any]) -> str:
    return str(row["uid" if "uid" in row else "question_id"])


def _turns(question: dict[str, Any], choice: dict[str, Any]) -> list[Turn]:
    asked = question.get("turns") or [question["prompt"]]
    if len(choice["turns"]) > len(asked):
        raise ValueError(f"it has more turns than question {_id(question)} has in {_QUESTIONS}")
    return [
        {"role": role, "content": turn["content"] if isinstance(turn, dict) else turn}
        for pair in zip(asked, choice["turns"], strict=False)
        for role, turn in zip(("user", "assistant"), pair, strict=True)
    ]


def _opened(turn: Turn) -> Turn:
    """Arena-Hard 2 keeps a reply's answer and reasoning in one object."""
    match turn["content"]:
        case {"answer": answer} as reply:
            return turn | {"content": answer, "reasoning_content": reply.get("thought")}
    return turn
