"""The sentences and config lines of `mrisk clusters`."""

from collections.abc import Mapping

import pandas as pd

from reports.wording import counted
from risk.problems import first_few
from scenarios.clusters.correlations import MOST_IN_WALK

WEAK_SILHOUETTE = 0.15
NO_CLUSTER = "(in no cluster)"
WEAK_PROXIES = {
    "poor": "The proxy is poor, with an error near the series' own volatility or above",
    "untested": "The proxy is untested, for want of moves",
}


def cluster_name(number: int, centre: str) -> str:
    return f"{number}: {centre}"


def how_chosen(counts: pd.DataFrame, asked: int | None) -> str:
    if not counts["chosen"].any():
        return "No series correlates with another beyond chance, so there are no clusters."
    chosen = counts[counts["chosen"]].iloc[0]
    found = counted(chosen["count"], "cluster")
    if asked:
        return f"{found}, as asked; the silhouette is {chosen['silhouette']:.2f}."
    if chosen["count"] == 1:
        return f"{found}: the second eigenvalue, {counts['eigenvalue'][1]:.2f}, shows no split."
    following = "".join(f" to {value:.2f}" for value in counts["eigenvalue"].iloc[chosen["count"] :].head(1))
    best = f"the best silhouette ({chosen['silhouette']:.2f}) of the {counts['silhouette'].count()} counts tried"
    return f"{found}: {best}. There the eigenvalues go from {chosen['eigenvalue']:.2f}{following}."


def summary_notes(tables: Mapping[str, pd.DataFrame], moves: int, window: int | None) -> list[str]:
    """Warnings on what is in no cluster, and on clusters that deserve little trust."""
    members, counts = tables["members"], tables["counts"]
    outside = members[members["cluster"] == 0].groupby("reason")["series"]
    notes = [f"In no cluster ({reason}): {first_few(names.tolist())}" for reason, names in outside]
    if (counts["chosen"] & (counts["count"] > 1) & (counts["silhouette"] < WEAK_SILHOUETTE)).any():
        notes.append("The clusters overlap much, so another count would describe the series about as well")
    if window and moves < window:
        notes.append(f"The window is {window:,} moves, and the history has only {moves:,}")
    if len(members) > MOST_IN_WALK:
        sample = f"The clusters come from a sample of up to {MOST_IN_WALK:,} series, and the others join the nearest"
        notes.append(f"{sample}. A group of only a few series may be missed")
    return notes


def weak_proxies(proxies: pd.DataFrame) -> list[str]:
    by_verdict = proxies.groupby("verdict")["series"].agg(list)
    weak = [f"{why}: {first_few(by_verdict[kind])}" for kind, why in WEAK_PROXIES.items() if kind in by_verdict]
    lacking = proxies[proxies["proxy"] == ""].groupby("reason")["series"]
    return weak + [f"No proxy for {first_few(names.tolist())}: {reason}" for reason, names in lacking]


def config_lines(configured: Mapping[str, str], new: pd.DataFrame) -> str:
    """The config's `proxies`, whole: the entries that it has, and then the new ones, which take precedence."""
    if new.empty:
        return ""
    replaced = set(new["series"])
    lines = [f"  '{pattern}': '{proxy}'" for pattern, proxy in configured.items() if pattern not in replaced]
    for row in new.sort_values("series").itertuples():
        error = f", out-of-sample error {row.error:.0%}" * (row.verdict != "untested")
        lines.append(f"  {row.series}: {row.proxy}  # {row.verdict}{error}")
    return "\n".join(["proxies:", *lines, ""])
