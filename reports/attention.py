"""The one rule for what needs attention. The terminal, the pages, the workbook and `--strict` all ask it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from reports.wording import counted

if TYPE_CHECKING:
    from reports.result import Result


@dataclass(frozen=True)
class Attention:
    """Findings need action, and warnings a look. `not_run` names the tests that could not give a verdict."""

    findings: Sequence[str]
    warnings: Sequence[str] = ()
    not_run: Sequence[str] = ()
    complete: bool = True

    @classmethod
    def of(cls, result: "Result") -> "Attention":
        return cls.with_manifest(result.findings, result.manifest.get("warnings", ()), result.manifest)

    @classmethod
    def with_manifest(
        cls, findings: Sequence[str], warnings: Sequence[str], manifest: Mapping[str, Any]
    ) -> "Attention":
        return cls(findings, warnings, manifest.get("not_run", ()), manifest.get("complete", True))

    @property
    def is_needed(self) -> bool:
        """Whether the banner is red, and `--strict` exits with 1."""
        return bool(self.findings) or not self.complete

    @property
    def tone(self) -> Literal["bad", "warn", "plain", "good"]:
        return "bad" if self.is_needed else "warn" if self.warnings else "plain" if self.not_run else "good"

    def lines(self) -> list[tuple[str, str]]:
        """Everything to list under the verdict, each line with its tone, the most urgent first."""
        return [
            *((finding, "bad") for finding in self.findings),
            *((f"Not run: {test}", "plain") for test in self.not_run),
            *((f"Warning: {warning}", "warn") for warning in self.warnings),
        ]

    def verdict(self, all_clear: str = "Nothing needs attention") -> str:
        """One line. It is `all_clear` only if every test ran and found nothing."""
        parts = {
            "the result is incomplete": not self.complete,
            counted(len(self.findings), "finding"): self.findings,
            counted(len(self.warnings), "warning"): self.warnings,
            f"{counted(len(self.not_run), 'test')} not run": self.not_run,
        }
        listed = ", ".join(words for words, applies in parts.items() if applies)
        return f"Needs attention: {listed}" if self.is_needed else f"No findings; {listed}" if listed else all_clear
