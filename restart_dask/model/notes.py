"""What a user should know about how an answer was reached."""

from dataclasses import dataclass
from typing import Any, Literal

NoteKind = Literal["modelled", "approximated", "unsupported", "assumed", "skipped"]


@dataclass(frozen=True, slots=True)
class Note:
    """The fate of a construct in an export, an assumption made, or input that was left out."""

    kind: NoteKind
    text: str
    file: str | None = None
    line: int | None = None
    jobs: tuple[str, ...] = ()
    """The jobs that it bears on directly."""
    slas: tuple[str, ...] = ()
    """The jobs and processes whose SLAs it could affect."""
    tonight: bool = False
    """Whether it is about this night's events. Such notes are shown first, and never folded."""
    decisive: bool = False
    """Whether the answer would mislead without it. Such a note joins the headline."""
    of_import: bool = False
    """Whether it tells how an export was read, and so is the same on every night.

    The terminal gives all such notes one line: that of the first.
    """

    def __str__(self) -> str:
        return f"{self.kind.capitalize()}: {self.text}"

    @property
    def place(self) -> str:
        return ", ".join(filter(None, (self.file, f"line {self.line}" if self.line else "")))

    def to_json(self) -> dict[str, Any]:
        where = {"file": self.file, "line": self.line, "jobs": [*self.jobs], "slas": [*self.slas]}
        optional = where | {"tonight": self.tonight}
        return {"kind": self.kind, "text": self.text} | {k: v for k, v in optional.items() if v}
