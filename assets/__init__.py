"""Data files that ship with the package."""

from pathlib import Path

ASSET_DIRECTORY = Path(__file__).parent
ARENAS = {path.stem: path for path in sorted(ASSET_DIRECTORY.glob("arenas/*.toml"))}
ROBOT_MODELS = {path.stem: path for path in sorted(ASSET_DIRECTORY.glob("robots/*.toml"))}
STUDIES = {path.stem: path for path in sorted(ASSET_DIRECTORY.glob("studies/*.toml"), key=lambda path: path.stem)}
