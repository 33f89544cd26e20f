"""`judge-engine capability`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import judge_engine
from judge_engine.cli.terminal import print_json, print_table, tell
from judge_engine.errors import InputError


def capability(
    scores: Annotated[Path, Argument(help="A table of model, benchmark and score.")],
    json: Annotated[bool, Option("--json", help="Print the models as JSON.")] = False,
    anchors: Annotated[
        list[str] | None,
        Option("--anchor", metavar="MODEL=NUMBER", help="Give it twice, to set the units by two models."),
    ] = None,
    out: Annotated[Path | None, Option(help="Also write the models to this CSV file.")] = None,
) -> None:
    """Fit one capability scale to models' public benchmark scores."""
    from judge_engine.io.tables import write_csv

    fitted = judge_engine.capability(scores, anchors=dict(map(_anchor, anchors or ())))
    for note in fitted.notes:
        tell(f"Note: {note}")
    if out:
        if out.exists() and out.samefile(scores):
            raise InputError(f"--out would replace the scores in {scores}. Choose another name.")
        try:
            write_csv(fitted.models, out)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place.") from None
    if json:
        print_json(fitted.models.to_dicts())
    else:
        unit = "the anchors' units" if anchors else "standard deviations of these models"
        print_table(f"Capability, in {unit}", fitted.models.columns, fitted.models.rows())


def _anchor(text: str) -> tuple[str, float]:
    model, _, number = text.rpartition("=")
    try:
        return model.strip(), float(number)
    except ValueError:
        raise InputError(f"--anchor is {text!r}. Write MODEL=NUMBER, such as 'GPT-5=150'.") from None
