from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.first_rows import first_rows
from reports.command_line.loose_files import Reading, default_folder, read_options
from reports.command_line.options import Out, Strict

if TYPE_CHECKING:
    from reports.result import Result

ROWS_SHOWN, LONGEST_SHOWN = 8, 100


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A table with a column of free text.")],
    text: Annotated[str, Option(metavar="COLUMN", help="The comments, findings or descriptions.")],
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Their classes. Blanks are filled in, and the others are checked.")
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="A pretrained encoder's name or folder, or none. Default: intfloat/e5-small-v2."),
    ] = None,
    sentiment_model: Annotated[
        str | None, Option(metavar="NAME", help="A pretrained classifier's name or folder, in place of the word list.")
    ] = None,
    ignore: Annotated[list[str] | None, Option(metavar="WORDS", help="Words not to count; may be repeated.")] = None,
    read: Reading = None,
    out: Out = None,
    strict: Strict = False,
) -> None:
    """Words, sentiment and classes of free text, such as comments on breaches."""
    from reports.jobs.text import job
    from reports.jobs.text.page import model_name, tone_counts

    result = job.text(
        file,
        text=text,
        label=label,
        model=model,
        sentiment_model=sentiment_model,
        ignore=ignore or (),
        options=read_options(read),
        out=out or default_folder("text", file),
    )
    for kind in "word", "phrase":
        top = result[f"{kind}s"].head(ROWS_SHOWN)
        listed = ", ".join(f"{term} ({rows:,})" for term, rows in zip(top[kind], top["rows"], strict=True))
        terminal.say(f"Commonest {kind}s, by rows: {listed or 'none'}")
    if len(top := result.pairs.head(ROWS_SHOWN)):
        terminal.say(f"Words that go together: {', '.join(top['first'] + ' + ' + top['second'])}")
    if (tones := tone_counts(result.texts)).sum():
        listed = ", ".join(f"{count:,} {tone}" for tone, count in tones.items())
        terminal.say(f"Sentiment, by {model_name(result, 'sentiment')}: {listed}")
    if "classes" in result:
        _show_classes(result)
    terminal.warnings(result, None)
    terminal.finish(result, strict=strict)


def _show_classes(result: "Result") -> None:
    from reports.jobs.text.page import CLASS_COLUMNS, DOUBT_COLUMNS, model_name

    classes, manifest = result.classes, result.manifest
    shown = classes.drop(columns="words").assign(**{"class": classes["class"].map(_line)})
    first_rows("Classes", shown, CLASS_COLUMNS, ROWS_SHOWN)
    terminal.say(
        f"\nAccuracy with {model_name(result, 'classes')}: {manifest['accuracy']:.1%} of {classes['labelled'].sum():,} "
        f"labelled rows, each predicted from the others; {manifest['accuracy_on_new_texts']:.1%} on new wording."
    )
    shown = result.doubtful[["row", "text", "label", "predicted"]].map(_line).join(result.doubtful["confidence"])
    first_rows("Labels in doubt", shown, DOUBT_COLUMNS, ROWS_SHOWN)


def _line(cell: object) -> str:
    """The start of a cell on one line, without the control characters that would steer a terminal."""
    line = " ".join("".join(sign if sign.isprintable() else " " for sign in str(cell)).split())
    return line if len(line) <= LONGEST_SHOWN else f"{line[: LONGEST_SHOWN - 3]}..."
