"""An answer in the words of another system."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Target = Literal["airflow", "autosys", "control-m", "dbt", "grpc"]


@dataclass(frozen=True)
class Settings:
    """What ``--for`` writes. Nothing is ever sent to the system itself."""

    target: Target
    text: str
    """The content of a file in the target's own format."""
    remarks: tuple[str, ...]
    """How to apply it, what it will do, and what the target has no setting for."""
    timeouts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For each job that got one: its timeout, retries, and chance of running out of them."""

    def to_json(self) -> dict[str, Any]:
        said = {"for": self.target, "text": self.text, "remarks": [*self.remarks]}
        return said | {"timeouts": dict(self.timeouts)}
