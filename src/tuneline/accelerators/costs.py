"""Accelerator-hours, and their cost at the rates in a profile."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from tuneline.accelerators.hardware import Accelerator
from tuneline.accelerators.names import parse_accelerator
from tuneline.errors import InputError
from tuneline.settings import Settings


class _Options(Protocol):
    @property
    def accelerator(self) -> str: ...
    @property
    def spot(self) -> bool: ...
    @property
    def hosts(self) -> int: ...


class _Run(Protocol):
    @property
    def settings(self) -> Settings: ...
    @property
    def options(self) -> _Options: ...


def usage(run: _Run, seconds: float) -> tuple[float, float | None]:
    """The device-hours of `seconds` on a run's accelerator, and their cost if the profile has a rate."""
    accelerator = parse_accelerator(run.options.accelerator)
    accelerator = replace(accelerator, spot=accelerator.spot or run.options.spot)
    host_hours = seconds / 3600 * max(run.options.hosts, accelerator.hosts)
    rate = hourly_rate(accelerator, run.settings.rates)
    return host_hours * accelerator.count, None if rate is None else host_hours * rate / accelerator.hosts


def hourly_rate(accelerator: Accelerator, rates: Mapping[str, float]) -> float | None:
    """The rate under any spelling of its name, or else that of another size of its model, scaled.

    Spot capacity is priced only by a rate whose name ends in `:spot`.
    """
    priced: dict[Accelerator, float] = {}
    for name, rate in rates.items():
        try:
            priced[parse_accelerator(name)] = rate
        except InputError as error:
            raise InputError(f"In the setting rates: {error}") from None
    if accelerator in priced:
        return priced[accelerator]
    for other, rate in priced.items():
        if (other.model, other.spot) == (accelerator.model, accelerator.spot):
            return rate * accelerator.count * accelerator.hosts / (other.count * other.hosts)
    return None
