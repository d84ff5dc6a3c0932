"""Conversion of an ARGoS 3 experiment's arena to the keys of an arena file."""

import json
import math
import os
import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from brinkbot.core.errors import InputError
from brinkbot.core.file_io import read_text
from brinkbot.robots.arena.argos_distribution import (
    ArgosRng,
    CollisionShape,
    CollisionShapeSet,
    Vector3,
    create_footbot_shapes,
    to_unit_vector,
)
from brinkbot.robots.arena.argos_entities import (
    ZERO_VECTOR,
    EntityInstance,
    generate_vectors,
    get_entity_count,
    get_entity_element,
    read_fixed_entity,
)
from brinkbot.robots.arena.argos_start import read_start_areas
from brinkbot.robots.arena.argos_xml import (
    format_element,
    parse_bounds,
    parse_floats,
    parse_integers,
    parse_xml,
    require_child,
)

MAX_BYTES = 2_000_000
MAX_ENTITIES = {"box": 5000, "cylinder": 5000, "light": 5000, "foot-bot": 10_000, "floor": 1}
MAX_RETRIES = 10_000  # The total of rejected poses, over all distributed entities
_MAX_REPORTED_PROBLEMS = 5
_ARENA_KEYS_BY_TAG = {"box": "boxes", "cylinder": "cylinders", "light": "lamps"}
_DEFAULT_FRICTION_FORCE = 1.49  # Newtons, on a movable cylinder of any mass in the dynamics2d engine
_GRAVITY = 9.81


def read_argos_arena(path: Path) -> dict[str, Any]:
    """Return the arena of the experiment at `path`. Raise `InputError` for unsupported elements that affect results."""
    text = read_text(path, MAX_BYTES)
    try:
        root = parse_xml(text)
        arena = require_child(root, "arena")
        loop_functions = root.find("loop_functions")
        _validate_entity_types(arena, loop_functions)
        _validate_entity_counts(arena)
        fields = _read_floor(arena, path)
        fields["start"] = read_start_areas(arena)
        fields |= _read_extra_arena_keys(root)
        fields |= {key: [] for key in _ARENA_KEYS_BY_TAG.values()}
        instances = _instantiate_entities(arena, _read_seed(root))
        if movable_cylinders := _read_movable_cylinders(root, instances):
            fields["movable_cylinders"] = movable_cylinders
        for instance in instances:
            if instance.entity.tag in _ARENA_KEYS_BY_TAG and not _is_movable_cylinder(instance.entity):
                entry = _to_arena_fields(instance)
                if entry.get("intensity") != 0:
                    fields[_ARENA_KEYS_BY_TAG[instance.entity.tag]].append(entry)
    except InputError as error:
        raise InputError(f"in {path}: {error}") from None
    if loop_functions is not None:
        message = f"{path}: {format_element(loop_functions)} is compiled code, so any entities that it adds are omitted"
        warnings.warn(message, stacklevel=1)
    return fields


def _read_seed(root: Element) -> int:
    experiment = root.find("framework/experiment")
    return 0 if experiment is None else parse_integers(experiment, "random_seed", 2**32 - 1, default=[0])[0]


def _read_floor(arena: Element, path: Path) -> dict[str, Any]:
    """Return the arena keys for the `<floor>` of `arena`, which is in the experiment at `path`."""
    floor = arena.find("floor")
    if floor is None:
        return {}
    if floor.get("source") == "loop_functions":
        return {"floor": 1}  # Without loop functions, ARGoS's floor is white.
    # ARGoS resolves the path in its working directory, usually the experiment's directory or the parent of that.
    name = os.path.expandvars(floor.get("path", ""))
    candidates = (directory / name for directory in (*path.absolute().parents[:2], Path.cwd()))
    image_path = next(filter(os.path.isfile, candidates), None)
    if image_path is None:
        raise InputError(
            f"{format_element(floor)} has path={floor.get('path', '')[:200]!r}, which should be an image file in the "
            "experiment's directory, its parent or the working directory"
        )
    if any(parse_floats(arena, "center", default=ZERO_VECTOR)[:2]):
        message = f"{path}: the floor image is centred on the origin, since ARGoS's sensors ignore <arena center>"
        warnings.warn(message, stacklevel=1)
    length, width, _ = parse_floats(arena, "size")
    return {"floor_image": {"file": image_path, "x": (-length / 2, length / 2), "y": (-width / 2, width / 2)}}


def _is_movable_cylinder(entity: Element) -> bool:
    return entity.tag == "cylinder" and entity.get("movable") == "true"


def _is_scattered_per_episode(distribution: Element) -> bool:
    """Return whether the entities of `distribution` become an entry of `movable_cylinders` with an `area`."""
    is_uniform = require_child(distribution, "position").get("method") == "uniform"
    return is_uniform and _is_movable_cylinder(get_entity_element(distribution))


def _read_movable_cylinders(root: Element, instances: list[EntityInstance]) -> list[dict[str, Any]]:
    """Return an entry for each uniform `<distribute>` of movable cylinders in `root`, and for the other `instances`."""
    friction = root.find("physics_engines/dynamics2d/friction")
    friction_force = _DEFAULT_FRICTION_FORCE
    if friction is not None:
        (friction_force,) = parse_floats(friction, "cylinder_linear_friction", 1, default=[friction_force])

    def create_entry(instance: EntityInstance) -> dict[str, Any]:
        (mass,) = parse_floats(instance.entity, "mass", 1)
        return _to_arena_fields(instance) | {"mass": mass, "friction": mass and friction_force / (mass * _GRAVITY)}

    scattered_entries = {}
    for distribution in filter(get_entity_count, root.iterfind("arena/distribute")):
        if _is_scattered_per_episode(distribution):
            entity, (low, high) = (
                get_entity_element(distribution),
                parse_bounds(require_child(distribution, "position")),
            )
            orientation = next(generate_vectors(require_child(distribution, "orientation"), ArgosRng(0)), ZERO_VECTOR)
            scattered_entries[entity] = create_entry(EntityInstance(entity, high, orientation)) | {
                "center": None,
                "area": {"x": (low[0], high[0]), "y": (low[1], high[1])},
                "count": get_entity_count(distribution),
            }
    fixed_instances = [
        instance
        for instance in instances
        if _is_movable_cylinder(instance.entity) and instance.entity not in scattered_entries
    ]
    return [*map(create_entry, fixed_instances), *scattered_entries.values()]


def _read_extra_arena_keys(root: Element) -> dict[str, Any]:
    """Return the JSON in the `<brinkbot>` child of `root`: arena keys that ARGoS can't represent, such as zones."""
    try:
        return {**json.loads(root.findtext("brinkbot", "{}"))}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"<brinkbot> should contain a JSON object of arena keys: {error}") from None


def _validate_entity_types(arena: Element, loop_functions: Element | None) -> None:
    problems = []
    for entity in map(get_entity_element, filter(get_entity_count, arena)):
        name = format_element(entity)
        if entity.tag in ("box", "cylinder"):
            if entity.get("movable") not in ("true", "false"):
                problems.append(f'{name} lacks movable="false"')
            elif entity.tag == "box" and entity.get("movable") == "true":
                problems.append(f"{name} is movable, which only a cylinder may be")
        elif entity.tag == "floor":
            if entity.get("source") not in ("image", "loop_functions"):
                problems.append(f'{name} lacks source="image" or source="loop_functions"')
            elif entity.get("source") == "loop_functions" and loop_functions is not None:
                problems.append(f"{name} is painted by compiled code, in {format_element(loop_functions)}")
        elif entity.tag not in MAX_ENTITIES:
            problems.append(f"{name} is not a box, cylinder, light or foot-bot")
    if len(problems) > _MAX_REPORTED_PROBLEMS:
        problems[_MAX_REPORTED_PROBLEMS:] = [f"and {len(problems) - _MAX_REPORTED_PROBLEMS} more"]
    if problems:
        raise InputError(f"unsupported entities would affect the results: {'; '.join(problems)}")


def _validate_entity_counts(arena: Element) -> None:
    for tag, max_count in MAX_ENTITIES.items():
        count = sum(get_entity_count(element) for element in arena if get_entity_element(element).tag == tag)
        if count > max_count:
            raise InputError(f"<arena> contains {count:,} <{tag}> entities; the maximum is {max_count:,}")


def _instantiate_entities(arena: Element, seed: int) -> list[EntityInstance]:
    """Return the fixed entities of `arena`, then the distributed ones, whose poses are rejection-sampled by `seed`."""
    instances = [read_fixed_entity(element) for element in arena if element.tag not in ("distribute", "floor")]
    distributions = list(filter(get_entity_count, arena.iterfind("distribute")))
    # Entities that are sampled per episode matter only through their effect on later distributions.
    while distributions and (
        get_entity_element(distributions[-1]).tag == "foot-bot" or _is_scattered_per_episode(distributions[-1])
    ):
        distributions.pop()
    rng = ArgosRng(seed)
    occupied = CollisionShapeSet(capacity=2 * sum(map(get_entity_count, arena)))
    for instance in instances:
        occupied.add_shapes(_create_collision_shapes(instance))
    retry_count = 0
    for distribution in distributions:
        entity, quantity = get_entity_element(distribution), get_entity_count(distribution)
        expected_count = len(instances) + quantity
        positions = generate_vectors(require_child(distribution, "position"), rng)
        orientations = generate_vectors(require_child(distribution, "orientation"), rng)
        for position, orientation in zip(positions, orientations, strict=False):
            candidate = EntityInstance(entity, _round_vector(position), _round_vector(orientation))
            shapes = _create_collision_shapes(candidate)
            if all(map(occupied.is_disjoint, shapes)):
                instances.append(candidate)
                occupied.add_shapes(shapes)
            else:
                retry_count += 1
            if len(instances) == expected_count or retry_count > MAX_RETRIES:
                break
        if len(instances) < expected_count:
            raise InputError(f"<distribute> found no collision-free poses for {quantity:,} of {format_element(entity)}")
    return instances


def _round_vector(vector: Vector3) -> Vector3:
    """Round `vector` to six significant digits, as ARGoS does when it serializes a sample."""
    x, y, z = (float(f"{value:g}") for value in vector)
    return x, y, z


def _to_arena_fields(instance: EntityInstance) -> dict[str, Any]:
    """Return the keys of the lamp, box or cylinder `instance` in an arena file."""
    entity = instance.entity
    x, y, z = instance.position
    heading, *tilts = instance.orientation
    if entity.tag == "light":
        return {"position": (x, y, z), "intensity": parse_floats(entity, "intensity", 1)[0]}
    if z > 0.001 or any(tilt % 360 for tilt in tilts):
        raise InputError(f"{format_element(entity)} is raised or tilted; obstacles must be upright and on the floor")
    if entity.tag == "box":
        *size, height = parse_floats(entity, "size")
        return {"center": (x, y), "size": size, "rotation": math.fmod(heading, 360), "height": z + height}
    radius, height = parse_floats(entity, "radius", 1)[0], parse_floats(entity, "height", 1)[0]
    return {"center": (x, y), "radius": radius, "height": z + height}


def _create_collision_shapes(instance: EntityInstance) -> list[CollisionShape]:
    center, heading = complex(*instance.position[:2]), instance.orientation[0]
    if instance.entity.tag == "foot-bot":
        return create_footbot_shapes(center, heading)
    if instance.entity.tag not in ("box", "cylinder"):
        return []
    entry = _to_arena_fields(instance)
    half_size = complex(*entry.get("size", ())) / 2
    return [CollisionShape(center, to_unit_vector(heading), half_size, entry.get("radius", 0))]
