"""Parsing of a study's `[randomize]` table, whose lists aren't grid axes, and of its `[transfer]` table."""

from collections.abc import Mapping
from typing import Any

from brinkbot.core.errors import InputError, format_suggestion
from brinkbot.experiments.cell import Cell
from brinkbot.study.values import ResourceResolver, normalize_value

_RESERVED_NAMES = ("condition", "fresh_score", "replicate", "robot")  # The other columns of the table "conditions"


def extract_randomize_table(
    raw_settings: dict[str, Any], overrides: Mapping[str, Any], resolver: ResourceResolver
) -> dict[str, list[Any]]:
    """Remove `randomize` and the keys "randomize.NAME" from `raw_settings`, and return their lists by setting name.

    `raw_settings` include `overrides`. An override of a setting that the study randomizes replaces its list.
    """
    table = raw_settings.pop("randomize", None)
    if not isinstance(table, Mapping | None):
        raise InputError(
            f"randomize = {table!r:.80}: should be one table, as in [randomize] with robots = [5, 10] below it"
        )
    randomized = {
        name: _load_values(name, values, "randomize", resolver)
        for name, values in (table or {}).items()
        if "randomize" in overrides or name not in overrides
    }
    for name, key in _find_dotted_keys(raw_settings, "randomize").items():
        values = normalize_value(key, raw_settings.pop(key))
        randomized[name] = _load_values(name, values if isinstance(values, list) else [values], key, resolver)
    return randomized


def extract_transfer_table(raw_settings: dict[str, Any], resolver: ResourceResolver) -> dict[str, Any]:
    """Remove `transfer` and the keys "transfer.NAME" from `raw_settings`, and return their values by setting name."""
    table = raw_settings.pop("transfer", None)
    if not isinstance(table, Mapping | None):
        raise InputError(f"transfer = {table!r:.80}: should be one table, as in [transfer] with robots = 20 below it")
    entries = {name: (value, "transfer") for name, value in (table or {}).items()}
    entries |= {name: (raw_settings.pop(key), key) for name, key in _find_dotted_keys(raw_settings, "transfer").items()}
    try:
        return {
            name: resolver.load_inline_value(name, normalize_value(name, value), parent_name)
            for name, (value, parent_name) in entries.items()
        }
    except InputError as error:
        raise InputError(f"in transfer: {error}") from None


def remove_randomized_settings(specified: dict[str, Any], randomized: Mapping[str, Any]) -> list[str]:
    """Remove the `randomized` settings from `specified`, and return their names. Raise `InputError` for an axis."""
    names = [name for name in randomized if specified.get(name) is not None]
    for name in names:
        if isinstance(value := specified.pop(name), list):
            raise InputError(f"{name} = {value}: is a grid axis and is also in randomize; expected one or the other")
    return names


def collect_randomized_values(randomized: Mapping[str, Any], cells: list[Cell]) -> dict[str, list[Any]]:
    """Return the validated lists of `randomized`. Raise `InputError` for a setting that no task of `cells` has."""
    validated = {name: values for cell in cells for name, values in cell.settings.get("randomize", {}).items()}
    for name in randomized:
        if name in _RESERVED_NAMES and name in validated:
            raise InputError(f"in randomize: the setting {name!r} has the name of a result column; rename it")
        if name not in validated:
            samplers = [phase.sampler for cell in cells for phase in cell.components.phases]
            choices = dict.fromkeys(key for sampler in samplers for key in (*sampler.settings, *sampler.varying_names))
            raise InputError(
                f"in randomize: {name!r} isn't an active setting of the task; {format_suggestion(name, choices)}"
            )
    return validated


def _find_dotted_keys(raw_settings: Mapping[str, Any], table_name: str) -> dict[str, str]:
    """Return the keys "`table_name`.NAME" of `raw_settings`, as in `--set randomize.robots=5,10`, by NAME."""
    prefix = f"{table_name}."
    return {key.removeprefix(prefix): key for key in raw_settings if str(key).startswith(prefix)}


def _load_values(name: Any, values: Any, parent_name: str, resolver: ResourceResolver) -> list[Any]:
    """Return the list `values` of the setting `name` in `parent_name`, with its files inlined."""
    try:
        values = normalize_value(name, values)
        if not (isinstance(name, str) and isinstance(values, list) and values) or any(item is None for item in values):
            raise InputError(
                f"{name} = {values!r:.80}: should be a list of one or more values. In a file, the other settings "
                "belong above [randomize]"
            )
        return [resolver.load_inline_value(name, normalize_value(name, item), parent_name) for item in values]
    except InputError as error:
        raise InputError(f"in randomize: {error}") from None
