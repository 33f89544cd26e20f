"""How the text that is judged divides among the channels."""

from collections.abc import Iterable

import polars as pl

_CHANNELS = ("reasoning", "message", "tool_call", "tool_output")


def channel_shares(observed: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Each channel's characters and share, by domain, given each task's rows of the index."""
    counts = [pl.col(f"{name}_chars").alias(name) for name in _CHANNELS]
    rows = pl.concat(own.select("row", "domain", *counts) for own in observed)
    # A model is a target in one task and a reference in the next.
    once = rows.lazy().filter(pl.col("row").is_first_distinct())
    sums = once.group_by("domain").agg(pl.col(_CHANNELS).sum()).collect()
    chars = sums.unpivot(index="domain", variable_name="channel", value_name="chars")
    share = pl.col("chars") / pl.col("chars").sum().over("domain")
    return chars.with_columns(share=share.fill_nan(None)).sort("domain", maintain_order=True)
