"""Surcharges and discounts on a model's listed price: by speed, service tier, region and hour."""

import functools
import importlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ecoclaw.models.table import Listing, listing, nearest

OFF_PEAK = "off_peak"
_COSTS = ("input_cost_per_token", "cache_read_input_token_cost", "output_cost_per_token")
_SERVICE_TIERS = ("priority", "flex", "ultrafast")
_REGIONAL_VERTEX = re.compile(r"\w-aiplatform\.googleapis\.com|aiplatform\.\w+\.rep\.googleapis")
_REGIONAL_OPENAI = re.compile(r"\b(us|eu)\.api\.openai\.com")
_REGIONAL_BEDROCK = re.compile(r"\b(us|us-gov|eu|au|jp|apac)\.anthropic\.")


class Rate(NamedTuple):
    """Factors on the listed prices. Cache writes go with the input."""

    input: float = 1.0
    read: float = 1.0
    output: float = 1.0

    @classmethod
    def flat(cls, factor: float) -> "Rate":
        return cls(factor, factor, factor)


def listed(entry: Listing) -> dict[str, Rate]:
    """A model's rates, under the names that `Usage.rates` uses."""
    own = entry.get("provider_specific_entry") or {}
    rates = {name: Rate.flat(own[name]) for name in ("fast", "us") if name in own}
    costs = {tier: [entry.get(f"{name}_{tier}") for name in _COSTS] for tier in _SERVICE_TIERS}
    costs[OFF_PEAK] = [entry.get("off_peak_pricing", {}).get(name) for name in _COSTS]
    usual = [entry.get(name) for name in _COSTS]
    for name, special in costs.items():
        factors = [new / old if new and old else 0 for new, old in zip(special, usual, strict=True)]
        if factors[0]:
            rates[name] = Rate(*(factor or factors[0] for factor in factors))
    return rates


def regional(model: str, upstream: str) -> Rate:
    """The surcharge for an endpoint that keeps requests in one region."""
    relative, factor = nearest(model), None
    if _REGIONAL_VERTEX.search(upstream):
        entry = listing(f"vertex_ai/{relative.rpartition('/')[2]}")
        factor = entry.get("regional_endpoint_uplift_multiplier")
    elif found := _REGIONAL_OPENAI.search(upstream):
        factor = listing(relative).get(f"regional_processing_uplift_multiplier_{found[1]}")
    elif (found := _REGIONAL_BEDROCK.search(model)) and not listing(model):
        there, usual = (listing(name).get(_COSTS[0]) for name in (found[0] + relative, relative))
        factor = there and usual and there / usual
    return Rate.flat(factor or 1.0)


class OffPeak(NamedTuple):
    """When a model is cheaper. `hours` holds ISO weekdays with their hours, in UTC."""

    hours: frozenset[tuple[int, int]] = frozenset()
    country: str = ""  # whose public holidays are off-peak all day

    @classmethod
    def of(cls, entry: Listing) -> "OffPeak":
        pricing = entry.get("off_peak_pricing")
        windows = pricing.get("windows", [pricing]) if pricing else []
        hours = frozenset(
            (day, hour)
            for window in windows
            for day in window.get("weekdays", range(1, 8))
            for hour in _hours(window.get("hours_utc", []))
        )
        return cls(hours, "CN" if hours and entry.get("litellm_provider") == "deepseek" else "")

    def covers(self, time: float) -> bool:
        if not self.hours:
            return False
        moment = datetime.fromtimestamp(time, UTC)
        if (moment.isoweekday(), moment.hour) in self.hours:
            return True
        return bool(self.country) and moment.date() in _holidays(self.country)


@functools.cache
def _holidays(country: str) -> Any:
    """Few upstreams need the calendar, so it is imported at first use."""
    return importlib.import_module("holidays").country_holidays(country)


def _hours(spans: Any) -> Iterator[int]:
    """From spans such as "16:00-02:00". One that ends where it starts is the whole day."""
    for span in [spans] if isinstance(spans, str) else spans:
        start, stop = (int(each[:2]) for each in span.split("-"))
        yield from (hour % 24 for hour in range(start, stop + 24 * (stop <= start)))
