"""The version of everything that the engine stores: caches, ledgers and exports."""

from judge_engine.errors import InputError

FORMAT = 1


def check_format(found: object, place: str) -> None:
    if found != FORMAT:
        raise InputError(
            f"{place} has format {found!r}, and this version of judge-engine reads format {FORMAT}. "
            "Use the version that wrote it."
        )
