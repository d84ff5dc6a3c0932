"""The entities of an ARGoS 3 arena, which are fixed or created by a `<distribute>`."""

from collections.abc import Iterator
from itertools import product, repeat
from typing import NamedTuple
from xml.etree.ElementTree import Element

from brinkbot.core.errors import InputError
from brinkbot.robots.arena.argos_distribution import ArgosRng, Vector3
from brinkbot.robots.arena.argos_xml import format_element, parse_bounds, parse_floats, parse_integers, require_child

ZERO_VECTOR = (0.0, 0.0, 0.0)


class EntityInstance(NamedTuple):
    entity: Element
    position: Vector3
    orientation: Vector3  # Degrees about z, y and x


def get_entity_element(element: Element) -> Element:
    """Return the entity template of `element` if it is a `<distribute>`, otherwise `element` itself."""
    return require_child(require_child(element, "entity"), "*") if element.tag == "distribute" else element


def get_entity_count(element: Element) -> int:
    """Return the number of entities that `element` creates."""
    return parse_integers(require_child(element, "entity"), "quantity", 10**9)[0] if element.tag == "distribute" else 1


def generate_vectors(element: Element, rng: ArgosRng) -> Iterator[Vector3]:
    """Return an iterator over the samples of `element`, the `<position>` or `<orientation>` of a `<distribute>`."""
    match element.get("method"):
        case "uniform":
            minimum, maximum = parse_bounds(element)
            return iter(lambda: rng.sample_uniform(minimum, maximum), None)
        case "gaussian":
            mean, std_dev = parse_floats(element, "mean"), parse_floats(element, "std_dev")
            return iter(lambda: rng.sample_gaussian(mean, std_dev), None)
        case "constant":
            return repeat(parse_floats(element, "values"))
        case "grid":
            centers, spacings = parse_floats(element, "center"), parse_floats(element, "distances")
            counts = parse_integers(element, "layout", maximum=1000, count=3)
            xs, ys, zs = (
                [center + spacing * ((count - 1) / 2 - index) for index in range(count)]
                for center, spacing, count in zip(centers, spacings, counts, strict=True)
            )
            return ((x, y, z) for z, y, x in product(zs, ys, xs))
    raise InputError(
        f"{format_element(element)} has method={element.get('method')!r}; "
        "choose from: uniform, gaussian, constant, grid"
    )


def read_fixed_entity(entity: Element) -> EntityInstance:
    """Return `entity`, which is outside any `<distribute>`, with the pose that it specifies."""
    pose_element = entity if entity.tag == "light" else require_child(entity, "body")
    try:
        position = parse_floats(pose_element, "position", default=ZERO_VECTOR)
        orientation = parse_floats(pose_element, "orientation", default=ZERO_VECTOR)
    except InputError as error:
        raise InputError(str(error) if pose_element is entity else f"in {format_element(entity)}, {error}") from None
    return EntityInstance(entity, position, orientation)
