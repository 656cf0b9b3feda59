"""Written distributions of a run time, checked and ready to use.

`scipy.stats` takes over a second to import, so the lognormal, which most files use, is written
out here. Every other family is SciPy's, called without freezing, which is slow too.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from restart_dask.model.errors import InputError, did_you_mean
from restart_dask.model.graph import Floats
from restart_dask.model.job import DistributionSpec
from restart_dask.model.units import parse_duration

NEGLIGIBLE_BELOW_ZERO = 1e-6
"""A normal run time of 10 ± 1 minutes is fine: this much chance of a negative one counts as 0."""


class Distribution(ABC):
    """A continuous distribution in seconds. Its methods take and return arrays."""

    @cached_property
    def median(self) -> float:
        return float(self.at_scores(0.0))

    def quantile(self, chances: ArrayLike) -> Floats:
        from scipy.special import ndtri

        return self.at_scores(ndtri(np.asarray(chances, float)))

    @abstractmethod
    def scaled(self, factor: float) -> "Distribution":
        """The run time multiplied by a factor above 0."""

    @abstractmethod
    def at_scores(self, scores: ArrayLike) -> Floats:
        """The quantiles at standard normal scores, which stay precise far into both tails."""

    @abstractmethod
    def survival(self, times: Floats) -> Floats: ...

    @abstractmethod
    def log_density(self, times: Floats) -> Floats: ...


@dataclass(frozen=True)
class LogNormal(Distribution):
    s: float
    loc: float = 0.0
    scale: float = 1.0

    def __str__(self) -> str:
        return _written("lognorm", {key: value for key, value in asdict(self).items() if value})

    def scaled(self, factor: float) -> Distribution:
        return LogNormal(self.s, self.loc * factor, self.scale * factor)

    def at_scores(self, scores: ArrayLike) -> Floats:
        return np.asarray(self.loc + self.scale * np.exp(self.s * np.asarray(scores, float)))

    def survival(self, times: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr(-self._scores(times)))

    def log_density(self, times: Floats) -> Floats:
        scores = self._scores(times)
        return -scores * (scores / 2 + self.s) - math.log(self.scale * self.s * math.tau**0.5)

    def _scores(self, times: Floats) -> Floats:
        return np.log(np.maximum((times - self.loc) / self.scale, 1e-300)) / self.s


@dataclass(frozen=True, eq=False)
class SciPyDistribution(Distribution):
    name: str
    parameters: Mapping[str, float]
    family: Any
    """An `rv_continuous`, which takes `parameters` with each call."""

    def __str__(self) -> str:
        return _written(self.name, self.parameters)

    def scaled(self, factor: float) -> Distribution:
        placed = {"loc": self.parameters.get("loc", 0), "scale": self.parameters.get("scale", 1)}
        moved = {key: value * factor for key, value in placed.items() if value}
        return SciPyDistribution(self.name, {**self.parameters, **moved}, self.family)

    def at_scores(self, scores: ArrayLike) -> Floats:
        from scipy.special import ndtr

        z = np.asarray(scores, float)
        times = np.empty(z.shape)
        times[z <= 0] = self._call("ppf", ndtr(z[z <= 0]))
        times[z > 0] = self._call("isf", ndtr(-z[z > 0]))
        return np.maximum(times, 0)

    def survival(self, times: Floats) -> Floats:
        return self._call("sf", times)

    def log_density(self, times: Floats) -> Floats:
        return self._call("logpdf", times)

    def _call(self, method: str, values: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self.family, method)(values, **self.parameters), float)


def distribution_of(written: DistributionSpec, *, job: str | None = None) -> Distribution:
    """The distribution of a batch file's `runtime`. An error points to that of `job`."""
    try:
        return _distribution(written.dist, tuple(written.parameters.items()))
    except InputError as error:
        raise InputError(error.cause, keys=("jobs", job, "runtime") if job else ()) from None


def parse_distribution(text: str) -> Distribution:
    """The distribution that ``--dist`` names.

    >>> parse_distribution("lognorm:s=0.3,scale=45m").median
    2700.0
    """
    name, _, listed = text.partition(":")
    parameters: dict[str, float] = {}
    for pair in filter(str.strip, listed.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"'{key}' has no name: write it like lognorm:s=0.97,scale=0.1")
        if key in parameters:
            raise InputError(f"'{key}' is given twice")
        parameters[key] = _number(key, value)
    return _distribution(name, tuple(parameters.items()))


def from_scipy(given: Any) -> Distribution:
    """A continuous distribution of `scipy.stats`, frozen or of the newer kind such as `Mixture`."""
    if hasattr(given, "iccdf"):
        methods = {"ppf": given.icdf, "isf": given.iccdf, "sf": given.ccdf, "logpdf": given.logpdf}
        renamed = SimpleNamespace(**methods, support=given.support, shapes=None)
        return _checked(" ".join(str(given).split()), renamed, {})
    family = getattr(given, "dist", given)
    if not hasattr(family, "logpdf"):
        raise InputError("expected a continuous distribution of scipy.stats")
    keys = (*_shapes(family), "loc", "scale")
    values = dict(zip(keys, getattr(given, "args", ()), strict=False)) | getattr(given, "kwds", {})
    if any(np.ndim(value) for value in values.values()):
        raise InputError("expected one distribution, but its parameters are arrays")
    return _checked(family.name, family, {key: float(value) for key, value in values.items()})


def _written(name: str, parameters: Mapping[str, float]) -> str:
    listed = ",".join(f"{key}={value:.6g}" for key, value in parameters.items())
    return f"{name}:{listed}" if listed else name


def _number(key: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = parse_duration(text) if key in ("loc", "scale") else math.nan
    if math.isnan(number):
        raise InputError(f"'{key}' must be a number, but is '{text}'")
    return number


@lru_cache(maxsize=4096)
def _distribution(written_name: str, pairs: tuple[tuple[str, float], ...]) -> Distribution:
    name, parameters = written_name.strip().casefold(), dict(pairs)
    if name == "lognorm" and _is_plain_lognormal(parameters):
        return LogNormal(**parameters)
    from scipy import stats

    families = {key: it for key, it in vars(stats).items() if isinstance(it, stats.rv_continuous)}
    if name not in families:
        hint = did_you_mean(name, families) or "; try lognorm, weibull_min, gamma or expon"
        raise InputError(f"'{written_name}' is no continuous distribution of scipy.stats{hint}")
    return _checked(name, families[name], parameters)


def _is_plain_lognormal(parameters: Mapping[str, float]) -> bool:
    return (
        parameters.keys() <= {"s", "loc", "scale"}
        and 0 < parameters.get("s", 0) < math.inf
        and 0 < parameters.get("scale", 1) < math.inf
        and 0 <= parameters.get("loc", 0) < math.inf
    )


def _shapes(family: Any) -> list[str]:
    return [shape.strip() for shape in family.shapes.split(",")] if family.shapes else []


def _checked(name: str, family: Any, parameters: dict[str, float]) -> Distribution:
    keys = [*_shapes(family), "loc", "scale"]
    takes = f"{name} takes {', '.join(keys)}"
    for key in parameters:
        if key not in keys:
            raise InputError(f"unknown parameter '{key}': {takes}")
    for key in _shapes(family):
        if key not in parameters:
            raise InputError(f"the parameter '{key}' is missing: {takes}")
    distribution = SciPyDistribution(name, parameters, family)
    with np.errstate(all="ignore"):
        lowest = float(family.support(**parameters)[0])
    if math.isnan(lowest) or not math.isfinite(distribution.median):
        raise InputError(
            f"the parameters of {distribution} are out of range: see scipy.stats.{name}"
        )
    if (
        lowest < 0
        and (below := 1 - float(distribution.survival(np.zeros(())))) > NEGLIGIBLE_BELOW_ZERO
    ):
        raise InputError(
            f"{distribution} gives a negative run time with a chance of {below:.2g}: "
            "use one that starts at 0 or above, such as lognorm, gamma or truncnorm"
        )
    return distribution
