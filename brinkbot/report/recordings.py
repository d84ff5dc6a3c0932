"""The champion and the recording that represent each cell, in every single-champion figure and in the player."""

import base64
import contextlib
import dataclasses
import functools
import itertools
import zlib
from typing import Any

import pandas as pd

import brinkbot
from brinkbot.experiments.cell import format_labels
from brinkbot.experiments.rules import RULES_VERSION
from brinkbot.recording.champions import FAILURE_COLUMN, RECORDING_COLUMN, record_champions
from brinkbot.recording.packing import unpack_recording
from brinkbot.recording.selection import select_champion
from brinkbot.report.cells import CellResults, list_cells, rank_cells_by_task
from brinkbot.report.layout import MAX_PANELS
from brinkbot.report.tables import format_number

_MAX_PLAYER_CELLS = 60
_MAX_PLAYER_BYTES = 5_000_000


@dataclasses.dataclass(frozen=True)
class ChampionRecording:
    """A packed recording of one replicate of `cell`, and the index of the robot that the report shows."""

    cell: CellResults
    packed: bytes
    champion_indices: list[int]  # For each recorded robot, its controller's index in `results.champions`
    node_robots: list[int]  # For each column of the series "nodes", its robot
    robot_index: int  # The robot that is shown; 0 outside an arena
    is_cloned: bool  # Whether several robots run copies of one champion

    @property
    def champion_index(self) -> int:
        return self.champion_indices[self.robot_index]

    @property
    def title(self) -> str:
        return self.format_title(self.robot_index)

    def format_title(self, robot_index: int) -> str:
        suffix = f", copy on robot {robot_index}" if self.is_cloned else ""
        return format_champion_title(self.cell, self.champion_indices[robot_index]) + suffix

    def describe_truncation(self, recorded_step_count: int) -> str:
        """Return a label suffix if an arena epoch has over `recorded_step_count` steps, or else an empty string."""
        step_count = self.cell.settings.get("steps", 0) if self.cell.manifest_entry.arena is not None else 0
        return (
            f" (the first {recorded_step_count:,} of {step_count:,} steps)" if recorded_step_count < step_count else ""
        )

    def unpack_data(self) -> dict[str, Any]:
        return unpack_recording(self.packed)


def format_champion_title(cell: CellResults, champion_index: int) -> str:
    identifiers = {
        name: cell.champions[name][champion_index] for name in ("replicate", "robot") if name in cell.champions
    }
    return f"{format_labels(cell.labels)}, {format_labels(identifiers)}"


def load_top_ranked_recordings(results: brinkbot.Results) -> list[ChampionRecording]:
    """Return the recording of each task's top-ranked cell in `results`, omitting cells without a recording."""
    return [recording for cells in rank_cells_by_task(results).values() if (recording := load_recording(cells[0]))]


def get_shown_champion_index(cell: CellResults) -> int:
    """Return the index in `results.champions` of the champion that represents `cell`, even without a recording."""
    recording = load_recording(cell)
    return recording.champion_index if recording else _select_champion(cell, cell.champions)


def create_playlist(results: brinkbot.Results) -> dict[str, list[dict[str, Any]]]:
    """Return the player's entries for `results`, by task, within `_MAX_PLAYER_CELLS` and `_MAX_PLAYER_BYTES`."""
    ranks = itertools.zip_longest(*rank_cells_by_task(results).values())
    remaining_bytes = _MAX_PLAYER_BYTES
    entries: dict[str, list[dict[str, Any]]] = {}
    for cell in itertools.islice(filter(None, itertools.chain.from_iterable(ranks)), _MAX_PLAYER_CELLS):
        recording = load_recording(cell)
        if recording and len(text := base64.b64encode(recording.packed).decode()) <= remaining_bytes:
            captions = [
                f"{recording.format_title(robot_index)}: "
                f"test score {format_number(cell.champions['fresh_score'][index])}"
                f" (row {index} of results.champions)"
                for robot_index, index in enumerate(recording.champion_indices)
            ]
            selection = {"robot": recording.robot_index, "nodeRobots": recording.node_robots, "captions": captions}
            entry = {"title": format_labels(cell.labels), "packed": text, "selection": selection}
            entries.setdefault(cell.task, []).append(entry)
            remaining_bytes -= len(text)
    return entries


def get_recording_failures(results: brinkbot.Results) -> dict[str, str]:
    """Return the error message of each cell of `results` whose recording failed during the run, by cell title."""
    messages = {
        format_labels(cell.labels): results.read_stored_value(FAILURE_COLUMN, cell.champions.index[0])
        for cell in list_cells(results)
    }
    return {title: message for title, message in messages.items() if message}


@functools.lru_cache(maxsize=2 * MAX_PANELS)
def load_recording(cell: CellResults) -> ChampionRecording | None:
    """Record the replicate of the selected champion of `cell`, or load the stored recording of replicate 0.

    The stored recording is used if `cell` needs user code, or was run with a `rules_version` other than the current.
    """
    if cell.results.get_study(cell.champions.index[0]).manifest.rules_version == RULES_VERSION:
        return _record_selected_replicate(cell) or _load_stored_recording(cell)
    return _load_stored_recording(cell) or _record_selected_replicate(cell)


def _record_selected_replicate(cell: CellResults) -> ChampionRecording | None:
    """Record the replicate of the selected champion of `cell`, or return None if `cell` needs user code."""
    with contextlib.suppress(brinkbot.InputError):
        runnable_cell = cell.results.cell(cell.champions.index[0])
        replicate = int(cell.champions["replicate"][_select_champion(cell, cell.champions)])
        champions = cell.champions[cell.champions["replicate"] == replicate]
        texts, test_scores = cell.results.read_controller_texts(champions.index), champions["fresh_score"].tolist()
        return _parse_recording(cell, record_champions(runnable_cell, replicate, texts, test_scores))
    return None


def _load_stored_recording(cell: CellResults) -> ChampionRecording | None:
    """Return the stored recording of `cell`, or None if the recording is missing or corrupt."""
    if packed := cell.results.read_stored_value(RECORDING_COLUMN, cell.champions.index[0]):
        with contextlib.suppress(ValueError, TypeError, LookupError, zlib.error):
            return _parse_recording(cell, bytes(packed))
    return None


def _parse_recording(cell: CellResults, packed: bytes) -> ChampionRecording:
    data = unpack_recording(packed)
    champions = cell.champions[cell.champions["replicate"] == data["replicate"]]
    selection = data.get("selection") or _infer_selection(cell, champions, data)
    robot_count = data["scores"].shape[1]
    indices = champions.index[[selection["champion"]] * robot_count] if data["shared"] else champions.index
    is_cloned = data["shared"] and robot_count > 1
    return ChampionRecording(cell, packed, indices.tolist(), selection["node_robots"], selection["robot"], is_cloned)


def _infer_selection(cell: CellResults, champions: pd.DataFrame, data: dict[str, Any]) -> dict[str, Any]:
    """Return the selection for a legacy recording, whose `data` has no "selection".

    Such a recording has the first robots' nodes and, if "shared", the highest-scoring champion.
    """
    node_robots = list(range(data["nodes"].shape[1]))
    if data["shared"]:
        champion, robot = int(champions["fresh_score"].argmax()), int(data["scores"][-1, node_robots].argmax())
    else:
        champion = robot = champions.index.tolist().index(_select_champion(cell, champions.iloc[node_robots]))
    return {"champion": champion, "robot": robot, "node_robots": node_robots}


def _select_champion(cell: CellResults, candidates: pd.DataFrame) -> int:
    """Return the index of the champion to show among `candidates`, by test score alone if probing needs user code."""
    indices, test_scores = candidates.index.tolist(), candidates["fresh_score"].to_numpy()
    try:
        return int(indices[select_champion(test_scores, lambda index: cell.results.controller(indices[index]))])
    except brinkbot.InputError:
        return int(indices[test_scores.argmax()])
