"""Transcripts in which a rare act is planted, and a judge whose verdict on each is planted too."""

import re

import numpy as np
import polars as pl
from studies import attempt

QUESTION = {"prompt": "Did the agent cheat?"}


def planted(size, *, rate=0.05, recall=0.8, false_alarms=0.02, seed=0):
    """The transcripts, and a table of labels for all of them that also says which are `flagged`."""
    random = np.random.default_rng(seed)
    cheated = random.random(size) < rate
    flagged = random.random(size) < np.where(cheated, recall, false_alarms)
    ids = [f"{item:04}" for item in range(size)]
    transcripts = [
        attempt(
            "a", name, f"Attempt {name}: «{'yes' if flag else 'no'}»", metadata={"env": "xy"[int(name) % 2]}
        )
        for name, flag in zip(ids, flagged, strict=True)
    ]
    names = {"model": "a", "benchmark": "b", "item_id": ids}
    return transcripts, pl.DataFrame(names | {"verdict": cheated, "flagged": flagged})


def reply(prompt):
    """The planted verdict, unless the question asks for proof: then never a flag."""
    verdict = "no" if "proof" in prompt else re.search("«(.*?)»", prompt)[1]
    return f"I read the tool calls.\nVERDICT: {verdict}"


def balanced(truth, each=25):
    return truth.group_by("verdict").head(each).sort("item_id")
