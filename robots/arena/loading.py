"""Loading of built-in arenas, TOML files and ARGoS experiments."""

import functools
from pathlib import Path

import numpy as np

from brinkbot.assets import ARENAS
from brinkbot.core.errors import InputError
from brinkbot.core.file_io import read_toml
from brinkbot.core.validation import validate_model
from brinkbot.robots.arena.areas import Start
from brinkbot.robots.arena.argos import read_argos_arena
from brinkbot.robots.arena.argos_distribution import ARGOS_ROBOT_MODEL
from brinkbot.robots.arena.floor_image import resolve_image_path
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.arena.object_placement import validate_objects
from brinkbot.robots.arena.regions import build_region_map, find_start_labels, get_region_labels
from brinkbot.robots.model import load_robot_model


def load_arena(name: str | Path) -> Arena:
    """Read and validate the arena `name`.

    Args:
        name: the name of a built-in arena, or the path of a TOML file or an ARGoS experiment (`.argos`).

    Example:
        print(brinkbot.load_arena("pillars").cylinders)
    """
    return _read_built_in_arena(name) if name in ARENAS else _read_arena(name)


def _read_arena(name: str | Path) -> Arena:
    is_argos = Path(name).suffix.lower() in (".argos", ".xml")
    contents = read_argos_arena(Path(name)) if is_argos else read_toml(name, ARENAS, "arena")
    try:
        arena = validate_model(Arena, resolve_image_path(contents, Path(name).parent))
        validate_objects(arena)
    except InputError as error:
        raise InputError(f"in {name}: {error}") from None
    return (
        _drop_redundant_start_points(arena)
        if is_argos and any(start.reachable_from for start in arena.start_areas)
        else arena
    )


def _drop_redundant_start_points(arena: Arena) -> Arena:
    """Return `arena` with a redundant `start.reachable_from` cleared, so that cell keys omit the field."""
    regions = build_region_map(load_robot_model(ARGOS_ROBOT_MODEL), arena.to_obstacle_array(), *arena.bounds())

    def simplify_start(start: Start) -> Start:
        labels = find_start_labels(regions, start)
        is_redundant = np.isin(labels, get_region_labels(regions, start.reachable_from)).all()
        return start.model_copy(update={"reachable_from": ()}) if is_redundant else start

    starts = tuple(map(simplify_start, arena.start_areas))
    return arena.model_copy(update={"start": starts if len(starts) > 1 else starts[0]})


_read_built_in_arena = functools.cache(_read_arena)
