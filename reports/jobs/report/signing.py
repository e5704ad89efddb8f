"""The notices at the top of the report: whether this is a rerun, and who has signed it."""

from reports.html.tables import Tone
from reports.jobs.report.digest import Digest
from reports.store.journal import content_hash, id_of
from reports.wording import rerun_sentence


def notices(digest: Digest) -> list[tuple[str, Tone]]:
    manifest, folder = digest.manifest, digest.result.folder
    lines: list[tuple[str, Tone]] = [(rerun_sentence(manifest["rerun"]), "warn")] if "rerun" in manifest else []
    signed = [one for one in digest.journal.of_day(digest.as_of).signatures if one.kind == "sign-off"]
    own = [one for one in signed if one.version_id == id_of(manifest)]
    found = content_hash(folder) if own and folder else ""
    for one in own:
        if one.sha256 == found:
            comment = f" {one.comment}" * bool(one.comment)
            lines.append((f"This version ({found[:12]}) is signed off by {one.who_and_when}.{comment}", "good"))
        else:
            lines.append((f"The stored files have changed since {one.who_and_when} signed them.", "bad"))
    if signed and not own and "rerun" not in manifest:  # an earlier release made the rerun
        lines.append((f"This is no longer the version that {signed[-1].who_and_when} signed.", "bad"))
    return lines
