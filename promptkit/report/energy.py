"""Energy and emissions, estimated after the fact from a run's time and hardware."""

from collections.abc import Mapping
from typing import Any

from promptkit.errors import InputError

THREAD_WATTS, GPU_WATTS = 10, 300


def watts(record: Mapping[str, Any]) -> float:
    hardware = record.get("hardware", {})
    each = THREAD_WATTS * hardware.get("threads", 1) + GPU_WATTS * bool(hardware.get("gpu"))
    return each * record.get("processes", 1)


def grid(country: str | None) -> tuple[str, float]:
    """A place, and its grams of CO2 for a kWh, from the tables that CodeCarbon ships."""
    from codecarbon.input import DataSource

    tables = DataSource()
    if country is None:
        return "the world's average", tables.get_carbon_intensity_per_source_data()["world_average"]
    found = tables.get_global_energy_mix_data().get(country.upper(), {})
    if not found.get("carbon_intensity"):
        raise InputError(
            f"There is no figure for '{country}'. Give a three-letter code such as FRA."
        )
    return found["country_name"], found["carbon_intensity"]
