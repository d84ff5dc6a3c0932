"""The arena's named rectangular zones, as tasks use them."""

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.errors import InputError
from brinkbot.robots.arena.model import Arena

Bounds = tuple[float, float, float, float]  # Left, right, bottom, top


def get_zone_bounds(task_name: str, arena: Arena, zone_names: tuple[str, ...], example: str) -> tuple[Bounds, ...]:
    """Return the bounds of `zone_names` in `arena`. An error names the task `task_name` and the arena `example`."""
    if not arena.zones.keys() >= set(zone_names):
        raise InputError(
            f"task = {task_name!r}: needs an arena with the zone{'s' * (len(zone_names) > 1)} "
            f"{' and '.join(map(repr, zone_names))}, such as {example!r}; got the zones {list(arena.zones)}"
        )
    return tuple(arena.zones[name].bounds for name in zone_names)


@jit_inline
def is_in_zone(bounds: Bounds, body: Record) -> bool:
    """Return whether the centre of `body`, a robot or an object, is within `bounds`."""
    left, right, bottom, top = bounds
    return (left < body.x) & (body.x < right) & (bottom < body.y) & (body.y < top)
