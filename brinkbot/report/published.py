"""Comparisons with the published results, for the cells whose settings match a paper's."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import brinkbot
from brinkbot.assets import ASSET_DIRECTORY
from brinkbot.report.cells import CellResults, list_cells
from brinkbot.report.evolution import compute_gate_fractions
from brinkbot.report.options import wrap_table
from brinkbot.report.regimes import rank_table
from brinkbot.report.statistics import SIGNIFICANCE_LEVEL, compute_confidence_interval, compute_wilcoxon_p_value

_IGNORED_SETTINGS = {"seed", "replicates", "physics", "fresh_epochs", "fresh_exams", "generations", "snapshot_every"}
_DISQUALIFYING_SETTINGS = ("start", "changes", "randomize")  # A cell with one of these matches no published study.
_SOLVED_THRESHOLD, _FAILED_THRESHOLD = 0.9, 0.5  # Thresholds of the median normalized score
_CELLS_PER_TASK = 15  # In Braccini et al., 2022
_FAMILIES = ("cmb", "gp", "neat", "ann")
_DOMINANT_FAMILIES = {"symbolic-regression": "ann", "inverted-pendulum": "ann", "xor": "cmb", "berry-world": "cmb"}


@wrap_table
def published_area_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """Areas compared with Table 2 of Braccini et al., 2022, whose standard errors are about 1%."""
    published = pd.read_csv(ASSET_DIRECTORY / "braccini-table-2.csv").to_numpy().tolist()
    rows = []
    for task, mechanism, bias, published_area in published:
        for cell in _find_matching_cells(results, "criticality", task=task, mechanism=mechanism, bias=bias):
            area, low, high = compute_confidence_interval(cell.compute_replicate_means("area"))
            values = {
                "published": published_area,
                "area": area,
                "low": low,
                "high": high,
                "percent_off": 100 * (area / published_area - 1),
            }
            rows.append({"task": task, "mechanism": mechanism, "bias": bias} | cell.labels | values)
    return pd.DataFrame(rows) if rows else None


@wrap_table
def published_rank_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """The order of mean ranks, compared with Tables 3, A6 and A7 of Braccini et al., 2022."""
    matching_tasks = [cell.task for cell in _find_matching_cells(results, "criticality")]
    complete_tasks = [
        task
        for task in set(matching_tasks)
        if matching_tasks.count(task) == sum(cell.task == task for cell in list_cells(results)) == _CELLS_PER_TASK
    ]
    if not complete_tasks or (ranks := rank_table(results)) is None:
        return None
    published = pd.read_csv(ASSET_DIRECTORY / "braccini-ranks.csv")
    key_columns = ["task", "basis", "mechanism", "regime"]
    published["published_place"] = published.groupby(key_columns[:2])["mean_rank"].rank().astype(int)
    return ranks.loc[ranks["task"].isin(complete_tasks), [*key_columns, "robots", "place"]].merge(
        published.drop(columns="mean_rank")
    )


@wrap_table
def findings_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """The findings of Hintze, Schossau and Bohm, 2019, after 5,000 generations, compared with this study's.

    Scores are medians of the normalized score. Tests are Wilcoxon rank-sum tests on replicates, uncorrected.
    """
    cells = _find_matching_cells(results, "buffet")
    scores = {
        tuple(cell.settings[axis] for axis in ("task", "gates", "encoding")): cell.compute_replicate_means("normalized")
        for cell in cells
    }
    if not cells or len(scores) < len(list_cells(results)):
        return None
    rows = []
    for encoding in ("genetic", "direct"):
        encoding_scores = {(task, gates): values for (task, gates, name), values in scores.items() if name == encoding}
        rows += [(finding, encoding, claim, result) for finding, claim, result in _iter_findings(encoding_scores)]
    if any(gates == "buffet" for _, gates, _ in scores):
        fractions = compute_gate_fractions(results)
        fractions = fractions.assign(cmb=fractions["deterministic"] + fractions["probabilistic"])[list(_FAMILIES)]
        for task, row in fractions.iterrows():
            claim = (
                f"{_DOMINANT_FAMILIES[str(task)]} gates dominate {task}"
                if task in _DOMINANT_FAMILIES
                else f"{task} mixes gates"
            )
            result = ", ".join(f"{name} {fraction:.0%}" for name, fraction in row.sort_values(ascending=False).items())
            rows.append((4, "all", claim, result))
    table = pd.DataFrame(rows, columns=["finding", "encoding", "paper", "here"])
    return table.sort_values("finding", kind="stable", ignore_index=True) if rows else None


def _iter_findings(scores: dict[Any, np.ndarray]) -> Iterator[tuple[int, str, str]]:
    """Yield each finding's number, claim and observed result, given normalized `scores` by (task, gate family)."""

    def compute_medians(family: str) -> dict[str, float]:
        return {task: float(np.median(values)) for (task, gates), values in scores.items() if gates == family}

    def describe_tasks_below(family: str, threshold: float) -> str:
        low_scores = [f"{task} {median:z.2f}" for task, median in compute_medians(family).items() if median < threshold]
        text = f"{len(low_scores)} of {len(compute_medians(family))} tasks below {threshold}"
        return f"{text}: {', '.join(low_scores)}" if low_scores else text

    def iter_significant_deficits(family: str) -> Iterator[str]:
        for task, median in compute_medians(family).items():
            buffet_median = compute_medians("buffet").get(task, -np.inf)
            if (
                median < buffet_median
                and (p := compute_wilcoxon_p_value(scores[task, family], scores[task, "buffet"])) < SIGNIFICANCE_LEVEL
            ):
                yield f"lower than the buffet on {task} (p = {p:.2g})"

    if compute_medians("buffet"):
        yield 1, "the buffet solves every task near perfectly", describe_tasks_below("buffet", _SOLVED_THRESHOLD)
    for family in filter(compute_medians, _FAMILIES):
        claim = "fails inverted-pendulum" if family == "cmb" else "struggles in berry-world and noisy-foraging"
        claimed_scores = [f"{task} {median:z.2f}" for task, median in compute_medians(family).items() if task in claim]
        yield (
            2,
            f"{family} {claim}",
            "; ".join(
                [*claimed_scores, describe_tasks_below(family, _FAILED_THRESHOLD), *iter_significant_deficits(family)]
            ),
        )
    for task, family in (("inverted-pendulum", "ann"), ("associative-memory", "cmb")):
        if task in compute_medians(family) and task in compute_medians("buffet"):
            p = compute_wilcoxon_p_value(scores[task, family], scores[task, "buffet"])
            significance = f"{'significant' if p < SIGNIFICANCE_LEVEL else 'not significant'} (uncorrected p = {p:.2g})"
            yield (
                3,
                f"{family} beats the buffet on {task}",
                f"{compute_medians(family)[task]:.3f} against {compute_medians('buffet')[task]:.3f}, {significance}",
            )


def _find_matching_cells(results: brinkbot.Results, study: str, **required_settings: Any) -> list[CellResults]:
    """Return the cells of `results` with `required_settings` that match a cell of `study` in all settings."""

    def matches_published_cell(cell: CellResults, published_cell: brinkbot.Cell) -> bool:
        settings, published_settings = cell.settings, published_cell.settings
        if any(name in settings for name in _DISQUALIFYING_SETTINGS) or any(
            settings.get(name) != value for name, value in required_settings.items()
        ):
            return False
        if any(
            settings[name] != published_settings[name]
            for name in settings.keys() & published_settings.keys() - _IGNORED_SETTINGS
        ):
            return False
        assets = results.manifest.get_assets(cell.manifest_entry)
        return all(asset == published_settings.get(name) for name, asset in assets.items())

    return [
        cell
        for cell in list_cells(results)
        if any(matches_published_cell(cell, published_cell) for published_cell in _load_published_cells(study))
    ]


@functools.cache
def _load_published_cells(study: str) -> list[brinkbot.Cell]:
    return brinkbot.read_study(study).cells
