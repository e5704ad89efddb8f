"""The page of `mrisk text`."""

import pandas as pd

from reports.html import Chart, Page, Tile, number, percent, status, text
from reports.result import Result
from risk.controls.text.sentiment import TONES

BARS, TERMS, EXTREMES = 15, 300, 100
ROW, TEXT = text("Row"), text("Text")
CLASS_COLUMNS = {
    "class": text("Class"),
    "labelled": number("Labelled", 0),
    "filled": number("Blanks filled", 0),
    "precision": percent("Precision"),
    "recall": percent("Recall"),
    "words": text("Words that mark it"),
}
PREDICTION_COLUMNS = {"predicted": text("Predicted"), "confidence": percent("Confidence"), "reasons": text("Reasons")}
DOUBT_COLUMNS = {"row": ROW, "text": TEXT, "label": text("Label")} | PREDICTION_COLUMNS
REASONS = '"taxi (41 of 43)" means that 43 other labelled rows have the word, and 41 of them have the predicted class.'


def tone_counts(texts: pd.DataFrame) -> pd.Series:
    return texts["sentiment"].value_counts().reindex(TONES, fill_value=0)


def model_name(result: Result, use: str) -> str:
    without = {"classes": "words and spelling alone", "sentiment": "a list of English words"}
    return result.manifest["models"].get(use, {}).get("name", without[use])


def text_page(result: Result) -> Page:
    manifest, texts = result.manifest, result.texts
    page = Page("Text", f"{', '.join(manifest['inputs'])}, column {manifest['settings']['text']}", manifest)
    page.banner(
        result.findings, manifest["warnings"], ok="No label in doubt" if "classes" in result else "All texts read"
    )
    tones = tone_counts(texts)
    tiles = [Tile("Rows", f"{len(texts):,}", f"{len(result.words):,} different words")]
    if tones.sum():
        shares = tones / tones.sum()
        tiles.append(Tile("Negative", f"{shares['negative']:.0%}", f"{shares['positive']:.0%} positive"))
    if "classes" in result:
        guess, doubted = manifest["accuracy_of_commonest_class"], len(result.doubtful)
        tiles += [
            Tile("Accuracy", f"{manifest['accuracy']:.1%}", f"{guess:.1%} by naming the commonest class"),
            Tile("Blanks filled", f"{result.classes['filled'].sum():,}", f"from {len(result.classes):,} classes"),
            Tile(
                "Labels in doubt",
                f"{doubted:,}",
                f"of {result.classes['labelled'].sum():,}",
                "bad" if doubted else "plain",
            ),
        ]
    page.tiles(*tiles)
    if "classes" in result:
        _rows_to_check(page, result)
        _classes(page, result)
    _words(page, result)
    if tones.sum():
        _sentiment(page, result)
    return page


def _rows_to_check(page: Page, result: Result) -> None:
    page.section("Labels in doubt", f"The other rows point firmly to another class. {REASONS}")
    doubtful = result.doubtful
    reasons = doubtful["reasons"] + (": " + doubtful["similar_text"]).fillna("")
    page.table(doubtful.assign(reasons=reasons), DOUBT_COLUMNS, source="doubtful.parquet")
    texts = result.texts
    if len(filled := texts[texts["label"].isna() & texts["predicted"].notna()]):
        page.section("Blanks filled", "The least certain come first: label those yourself, and run again.")
        filled = filled.sort_values("confidence", kind="stable")
        page.table(filled, {"row": ROW, "text": TEXT} | PREDICTION_COLUMNS, source="texts.parquet")


def _classes(page: Page, result: Result) -> None:
    on_new = result.manifest["accuracy_on_new_texts"]
    page.section(
        "Classes",
        f"Learned with {model_name(result, 'classes')}. Each labelled row is predicted from the others. On wording "
        f"that no other row has, {on_new:.1%} are right. Precision is the share of a class's predictions that are "
        "right, and recall the share of its rows that are found.",
    )
    page.table(result.classes, CLASS_COLUMNS, source="classes.parquet")
    columns = {"label": text("Label"), "predicted": text("Predicted"), "rows": number("Rows", 0)}
    page.table(result.confusions, columns, title="Classes that are confused", source="confusions.parquet", limit=TERMS)
    columns = {
        "from": percent("Confidence from", decimals=0),
        "to": percent("To", decimals=0),
        "labelled": number("Labelled", 0),
        "confidence": percent("Mean confidence"),
        "accuracy": percent("Right"),
        "filled": number("Blanks filled", 0),
    }
    page.table(result.calibration, columns, title="How far a confidence can be trusted")


def _words(page: Page, result: Result) -> None:
    page.section("Words and phrases", "Numbers and small words such as 'the' are not counted.")
    terms = {"word": result.words, "phrase": result.phrases}
    tops = {kind: table.head(BARS) for kind, table in terms.items() if len(table)}
    charts = [
        Chart(f"Commonest {kind}s", x="Rows", height=400).bar(top[kind], top["rows"], horizontal=True)
        for kind, top in tops.items()
    ]
    if charts:
        page.charts(*charts)
    for kind, table in terms.items():
        columns = {kind: text(kind.title()), "rows": number("Rows", 0), "share": percent("Share of rows")}
        with page.option("List of", f"{kind}s"):
            page.table(table, columns | {"count": number("Times", 0)}, source=f"{kind}s.parquet", limit=TERMS)
    page.section("Words that go together", "They share more texts than chance would give. A repeated text counts once.")
    columns = {"first": text("Word"), "second": text("With"), "texts": number("Texts", 0)}
    columns |= {"expected": number("By chance", 1), "lift": number("Lift", 1), "g2": number("G²", 0)}
    page.table(result.pairs, columns, source="pairs.parquet", limit=TERMS, empty="No pair stands out from chance.")


def _sentiment(page: Page, result: Result) -> None:
    texts, tones = result.texts, tone_counts(result.texts)
    caution = "Use it to choose what to read, not as a verdict on one text."
    page.section("Sentiment", f"Judged by {model_name(result, 'sentiment')}, from -1 to 1. {caution}")
    page.charts(Chart("Sentiment", x="Rows", height=180).bar(tones.index, tones, horizontal=True))
    badge = status("Sentiment", {"negative": "bad", "positive": "good"})
    columns = {"row": ROW, "text": TEXT, "sentiment": badge, "sentiment_score": number("Score", 2)}
    for tone in "negative", "positive":
        own = texts[texts["sentiment"] == tone].sort_values(
            "sentiment_score", ascending=tone == "negative", kind="stable"
        )
        with page.option("The most", tone):
            page.table(own, columns | {"sentiment_words": text("Words")}, source="texts.parquet", limit=EXTREMES)
