from dataclasses import asdict, dataclass
from typing import Any

from cyclopts import Group, Parameter

from restart_dask.cli.options import DEFAULTS, SharedFlags

AT_RISK = 1


@Parameter(name="*", group=Group("The night", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class NightFlags:
    as_of: str | None = None
    """Forecast the rest of the night from what had happened by this time."""
    replay: bool = False
    """Use the run times and lags that were recorded on the date itself."""
    check: bool = False
    """Exit with status 1 if an SLA is at risk."""
    confidence: str = "95%"
    """The chance below which an SLA is at risk."""

    def options(self) -> dict[str, Any]:
        return {"as_of": self.as_of, "replay": self.replay, "confidence": self.confidence}


TONIGHT = NightFlags()


def command(
    batch: list[str], /, *, night: NightFlags = TONIGHT, shared: SharedFlags = DEFAULTS
) -> int:
    """When does the batch end, what is critical, and which SLAs break?

    Parameters
    ----------
    batch
        Files in any readable format. Later ones overlay earlier ones.
    """
    from restart_dask.api.forecast import forecast
    from restart_dask.cli.output import show

    found = forecast(batch, **night.options(), **asdict(shared.simulation), **shared.options())
    show(found, shared.output)
    return AT_RISK if night.check and found.at_risk else 0
