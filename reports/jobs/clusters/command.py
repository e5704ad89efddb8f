from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reports.command_line import terminal
from reports.command_line.first_rows import first_rows
from reports.command_line.loose_files import Reading, default_folder, read_options
from reports.command_line.options import AllowPartial, AsOf, Out, Strict

if TYPE_CHECKING:
    from reports.result import Result

ROWS_SHOWN = 15
MOST_LINES = 40


def command(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Any table of dated series. Default: the config's risk factors.")
    ] = None,
    count: Annotated[int | None, Option(metavar="N", help="The number of clusters. Default: it is chosen.")] = None,
    window: Annotated[
        int | None, Option(metavar="N", help="The latest moves to use. Default: the VaR window, or all of a FILE.")
    ] = None,
    moves: Annotated[
        str | None, Option(metavar="KIND", help="For a FILE: log, absolute, or given if it holds returns.")
    ] = None,
    base: Annotated[
        str | None, Option(metavar="CURRENCY", help="For a FILE of rates against one currency: that one, or none.")
    ] = None,
    read: Reading = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="The config. Default: config.yaml.")] = None,
    as_of: AsOf = None,
    out: Out = None,
    allow_partial: AllowPartial = False,
    strict: Strict = False,
) -> None:
    """Which risk factors move together, and proxies for short histories."""
    from reports.jobs.clusters.job import clusters, is_config

    if file is not None and not is_config(file):
        out = out or default_folder("clusters", file)
    result = clusters(
        file, config=config, count=count, window=window, moves=moves, base=base, as_of=as_of, out=out,
        options=read_options(read) if read else None, allow_partial=allow_partial,
    )  # fmt: skip
    _show_clusters(result)
    _show_proxies(result)
    terminal.warnings(result, most=6)
    terminal.finish(result, strict=strict)


def _show_clusters(result: "Result") -> None:
    from reports.html import number, percent, text
    from reports.jobs.clusters.page import asked_count, shortfall_title
    from reports.jobs.clusters.wording import how_chosen

    manifest, clusters = result.manifest, result.clusters
    span = f"{manifest['moves']:,} moves from {' to '.join(manifest['period'])}"
    terminal.say(f"{len(result.members):,} series, {span}.{terminal.incomplete_mark(manifest)}", "bold")
    terminal.say(f"{manifest['basis']}.\n{how_chosen(result.counts, asked_count(result))}")
    columns = {"cluster": text("Cluster"), "members": text("Members")}
    columns |= {"size": number("Series", 0), "cohesion": number("Cohesion", 2)}
    first_rows("Clusters", clusters.assign(members=clusters["members"].map(_short)), columns, ROWS_SHOWN)
    if "cluster_es" in result:
        table = result.cluster_es
        shown = table.loc[table["component_es"].abs().nlargest(ROWS_SHOWN).index.sort_values()]
        parts = list(zip(shown["group"], shown["component_es"], strict=True))
        total = table["component_es"].sum()
        if rest := len(table) - len(shown):
            parts.append((f"{rest:,} others", total - shown["component_es"].sum()))
        share = percent("", 1)
        cells = [
            (name, terminal.money(es), share(es / total if total else None)) for name, es in [*parts, ("ES", total)]
        ]
        terminal.table(shortfall_title(result), ("Cluster or factor", manifest["currency"], "Share"), cells)


def _short(members: str, most: int = 80) -> str:
    return members if len(members) <= most else (members[:most].rpartition(", ")[0] or members[:most]) + ", ..."


def _show_proxies(result: "Result") -> None:
    from reports.html import number, percent, text

    proxies = result.proxies
    if proxies.empty:
        terminal.say("\nNo series has a short history.")
        return
    columns = {"series": text("Series"), "proxy": text("Proxy"), "verdict": text("Verdict")}
    columns |= {"own_moves": number("Own moves", 0), "error": percent("Error", 0), "vol_ratio": number("Vol ratio", 2)}
    shown = proxies.assign(proxy=proxies["proxy"].mask(proxies["sign"] < 0, proxies["proxy"] + " reversed"))
    first_rows("Proxies for short histories, measured out of sample", shown, columns, ROWS_SHOWN)
    if lines := result.manifest.get("config_lines"):
        is_short = lines.count("\n") <= MOST_LINES
        terminal.say(
            f"\nPaste {'this' if is_short else 'proxies.yaml'} into the config, in place of any `proxies`", "bold"
        )
        terminal.say(lines.rstrip() * is_short)
