"""Half-years of release, written `2024-H2`. As text, they sort by time."""

from datetime import date


def period_of(day: date) -> str:
    return f"{day.year}-H{1 + (day.month > 6)}"


def shift(period: str, steps: int) -> str:
    """The period so many half-years later, or earlier when `steps` is negative."""
    year, half = divmod(2 * int(period[:4]) + period.endswith("H2") + steps, 2)
    return f"{year}-H{half + 1}"
