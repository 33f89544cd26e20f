"""Preference pairs and AlpacaEval's outputs, as rows of a plain table."""

from collections.abc import Iterable, Iterator
from typing import Any

from judge_engine.transcripts.readers.payloads import is_conversation, parsed

_SIDES = ("chosen", "rejected")
_OWN = {"model", "response", "completion", "output"}
"""A row with one of these is an attempt itself, whatever else it holds."""


def plain_rows(rows: Iterable[Any]) -> Iterator[Any]:
    """A preference gives two rows, by the models `chosen` and `rejected`. Other rows pass unchanged."""
    for row in rows:
        match row:
            case {"generator": model, "instruction": _, "output": _} if "model" not in row:
                # Only some of AlpacaEval's files give each item's `dataset`, so that cannot be the benchmark.
                yield {"model": model, "benchmark": "alpaca_eval"} | row
            case {"chosen": str() | dict() | list(), "rejected": _} if not row.keys() & _OWN:
                yield from (_one_side(row, side) for side in _SIDES)
            case _:
                yield row


def _one_side(row: dict[str, Any], side: str) -> dict[str, Any]:
    rest = {key: value for key, value in row.items() if key not in _SIDES} | {"model": side}
    if is_conversation(reply := parsed(row[side])) and reply[0].get("role") != "assistant":
        return rest | {"messages": reply}  # The whole conversation, as TRL keeps it.
    return rest | {"response": row[side]}
