"""The settings whose value is an asset: an arena or a robot model, which is built in, a file, a table or an object."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from brinkbot.assets import ARENAS, ROBOT_MODELS
from brinkbot.core.rng import derive_seed
from brinkbot.robots.arena.loading import load_arena
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.model import RobotModel, load_robot_model

Asset = Arena | RobotModel


class AssetType(NamedTuple):
    """The schema and the sources of one setting's assets."""

    schema: type[Asset]
    built_in_paths: Mapping[str, Path]
    load: Callable[[str | Path], Asset]


ASSET_TYPES = {
    "arena": AssetType(Arena, ARENAS, load_arena),
    "robot_model": AssetType(RobotModel, ROBOT_MODELS, load_robot_model),
}


def create_digest_name(prefix: str, text: str) -> str:
    """Return a name for an anonymous object: `prefix` and a short hash of the object's serialization `text`."""
    return f"{prefix} {derive_seed(text) % 16**6:06x}"


@functools.lru_cache(maxsize=64)
def get_asset_name(asset: Asset) -> str:
    """Return the name of the built-in asset that equals `asset`, or else a name with a hash of its contents."""
    is_arena = isinstance(asset, Arena)
    asset_type = ASSET_TYPES["arena" if is_arena else "robot_model"]
    for name in asset_type.built_in_paths:
        if asset_type.load(name) == asset:
            return name
    # Stored labels hash all fields of an arena.
    return create_digest_name("arena" if is_arena else "robot", asset.model_dump_json(exclude_defaults=not is_arena))
