"""`judge-engine cache`: look into a cache, move its replies, or delete some."""

from pathlib import Path
from typing import Annotated

import typer

import judge_engine
from judge_engine.cli.terminal import print_json, print_table, say
from judge_engine.errors import InputError

cache = typer.Typer(help="Look into a cache, move its replies, or delete some.", no_args_is_help=True)

Cache = Annotated[str, typer.Argument(metavar="CACHE", help="A cache folder, or valkey://host:port/0.")]


@cache.command()
def stats(place: Cache, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Count the stored replies and what they cost, by judge."""
    found = judge_engine.cache_stats(place)
    if as_json:
        print_json(found)
        return
    print_table(
        f"{found.replies:,} replies, {found.open_batches:,} open batches",
        ["judge", "model", "replies", "MB", "dollars", "of which estimated"],
        [
            (each.judge, each.model, each.replies, each.bytes / 1e6, each.cost_usd, each.estimated_usd)
            for each in found.judges
        ],
    )


@cache.command()
def export(place: Cache, file: Annotated[Path, typer.Argument(help="Gzipped if it ends in .gz.")]) -> None:
    """Write every reply to a JSON Lines file."""
    say(f"Wrote {judge_engine.export_cache(place, file):,} replies to {file}.")


@cache.command("import")
def import_(place: Cache, file: Annotated[Path, typer.Argument(help="An export.")]) -> None:
    """Add an export's replies. Those already in the cache stay as they are."""
    say(f"Added {judge_engine.import_cache(place, file):,} replies.")


@cache.command()
def prune(
    place: Cache,
    judge: Annotated[str | None, typer.Option(help="Replies of this judge, as `stats` names it.")] = None,
    model: Annotated[str | None, typer.Option(help="Replies from this model, as `stats` names it.")] = None,
    older_than: Annotated[float | None, typer.Option(metavar="DAYS", help="Replies stored earlier.")] = None,
    failure: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="Failures: cut_off, refused, truncated_input, provider_error or any."
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every reply.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and delete nothing.")] = False,
    open_batches: Annotated[
        bool, typer.Option("--open-batches", help="Instead, give up the batches not yet collected.")
    ] = False,
) -> None:
    """Delete the replies that meet every condition given. They are paid for again if needed."""
    if open_batches:
        if everything or dry_run or {judge, model, older_than, failure} != {None}:
            raise InputError("--open-batches takes no other option. `cache stats` counts them.")
        say(f"Gave up {judge_engine.forget_batches(place):,} batches.")
        return
    count = judge_engine.prune_cache(
        place,
        judge=judge,
        model=model,
        older_than_days=older_than,
        failure=failure,
        everything=everything,
        dry_run=dry_run,
    )
    say(f"{'Would delete' if dry_run else 'Deleted'} {count:,} replies.")
