"""Dynamical regimes of Boolean networks: their ranks, and the drift between them under mutation."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

import brinkbot
from brinkbot.algorithms.hill_climbing import HillClimbing
from brinkbot.controllers.boolean_network.mutation import compute_mutation_count
from brinkbot.evaluation import information
from brinkbot.report import layout, style
from brinkbot.report.cells import CellResults, list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import require_experiment_type, wrap_figure, wrap_table
from brinkbot.report.statistics import compute_confidence_interval

REGIMES = ("ordered", "critical", "chaotic")
CRITICAL_RANGE = (0.7, 1.3)  # Of the Derrida coefficient
_SIMULATED_ROUNDS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500)
_MAX_SIMULATED_ENTRIES = 2**18  # Larger networks are simulated with fewer nodes.


class _DriftParameters(NamedTuple):
    """The arguments of `simulate_derrida` for one cell."""

    nodes: int
    k: int
    bias: float
    rate: float  # The fraction of entries flipped per round, after rounding to an integer count


def classify_regimes(derrida: pd.Series) -> pd.Series:
    """Return the regime of each coefficient in `derrida`, as a categorical series."""
    return pd.cut(derrida, [-1, np.nextafter(CRITICAL_RANGE[0], 0), CRITICAL_RANGE[1], np.inf], labels=REGIMES)


def compute_expected_derrida(k: int, bias: float, rate: float = 0, rounds: Any = 0) -> Any:
    """Return the expected Derrida coefficient on random states, after `rounds` of mutation without selection.

    Each round flips the fraction `rate` of the truth-table entries, starting from in-degree `k` and `bias`.
    """
    drifted_bias = 0.5 + (bias - 0.5) * (1 - 2 * rate) ** rounds
    return 2 * k * drifted_bias * (1 - drifted_bias)


@functools.lru_cache(maxsize=64)
def simulate_derrida(nodes: int, k: int, bias: float, rate: float) -> list[float]:
    """Return the Derrida coefficient of a random network after each of `_SIMULATED_ROUNDS` mutation rounds.

    The network has `nodes` nodes, in-degree `k` and `bias`. Each round flips the fraction `rate` of the entries.
    """
    network = brinkbot.BooleanNetwork.random(sensors=0, actuators=1, seed=0, nodes=nodes, k=k, bias=bias)
    adapter = brinkbot.Adapter(network, "mutation", seed=0, table_rate=rate)
    coefficients = []
    states = np.random.default_rng(0).integers(2, size=(50, nodes))
    for rounds in range(_SIMULATED_ROUNDS[-1] + 1):
        if rounds in _SIMULATED_ROUNDS:
            coefficients.append(network.derrida(states))
        adapter.adapt(0)  # With a constant score, every mutation is accepted.
    return coefficients


@wrap_table
@require_experiment_type("adaptation")
@functools.lru_cache(maxsize=1)
def rank_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """The mean rank of robots' best scores within their task, 1 being the best, by mechanism and regime.

    The nominal regime follows from the bias, and the actual regime is the champion's. Intervals are 95%.
    """
    frames = [
        cell.champions[["task", "replicate_seed", "best_score"]].assign(
            mechanism=cell.settings.get("mechanism", "none"),
            nominal=compute_expected_derrida(cell.settings["k"], cell.settings["bias"])
            if "bias" in cell.settings
            else np.nan,
            actual=cell.champions["derrida"],
        )
        for cell in list_cells(results)
        if cell.champions["derrida"].notna().any()
    ]
    if not frames:
        return None
    robots = pd.concat(frames)
    rows = []
    robots["rank"] = robots.groupby("task", observed=True)["best_score"].rank(ascending=False)
    for basis in ("nominal", "actual"):
        for (task, mechanism, regime), group in robots.groupby(
            ["task", "mechanism", classify_regimes(robots[basis])], observed=True
        ):
            replicates = group.groupby("replicate_seed")["rank"]
            estimate = compute_confidence_interval(replicates.mean().to_numpy(), replicates.size().to_numpy())
            rows.append((task, basis, mechanism, regime, len(group), *estimate))
    table = pd.DataFrame(rows, columns=["task", "basis", "mechanism", "regime", "robots", "mean_rank", "low", "high"])
    table["place"] = table.groupby(["task", "basis"])["mean_rank"].rank(method="first").astype(int)
    order = table["task"].map({task: index for index, task in enumerate(robots["task"].unique())})
    return table.iloc[np.lexsort([table["place"], table["basis"] == "actual", order])].reset_index(drop=True)


@wrap_figure
def rank_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The mean rank of best scores by nominal and by actual regime; lower is better. Intervals are 95%."""
    if (table := rank_table(results)) is None:
        return None
    groups = {f"{task}: {basis} regime": rows for (task, basis), rows in table.groupby(["task", "basis"], sort=False)}
    panel_grid = layout.create_panels(list(groups), columns=2, rows=[len(rows) for rows in groups.values()])
    for axes, rows in zip(panel_grid.axes, groups.values(), strict=False):
        for row, estimate in enumerate(rows[["mean_rank", "low", "high"]].to_numpy()):
            style.draw_interval(axes, row, estimate, style.BLACK)
        names = rows["mechanism"] + ", " + rows["regime"] + " (" + rows["robots"].map("{:,}".format) + ")"
        panel_grid.set_row_labels(axes, list(names))
        axes.set_xlabel("mean rank (robot count in parentheses)")
    return panel_grid


@wrap_table
@require_experiment_type("adaptation")
def information_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """Champions' mean information in bits by actual regime, and its rank correlation with their test scores."""
    rows = []
    for task, champions in results.champions.dropna(subset="sensor_entropy").groupby("task", observed=True):
        regimes = dict(iter(champions.groupby(classify_regimes(champions["derrida"]), observed=True)))
        for regime, group in ({"all": champions} | regimes).items():
            row = {"task": task, "regime": regime, "robots": len(group)}
            rows.append(row)
            for measure in information.METRIC_NAMES:
                varies = len(group) > 2 and (group[[measure, "fresh_score"]].nunique() > 1).all()
                row[measure] = group[measure].mean()
                row[f"{measure}_correlation"] = (
                    stats.spearmanr(group[measure], group["fresh_score"])[0] if varies else np.nan
                )
    return pd.DataFrame(rows) if rows else None


@wrap_table
@require_experiment_type("adaptation")
def drift_table(results: brinkbot.Results) -> pd.DataFrame | None:
    """Derrida coefficients under mutation: the expected values without selection, and the champions' values.

    `kept_rounds` is the mean number of accepted mutation rounds in a champion's ancestry.
    """
    rows = []
    for cell in _select_mutation_cells(results):
        _, k, bias, rate = _get_drift_parameters(cell)
        accepted_rounds = _count_accepted_rounds(cell)
        expected = (
            compute_expected_derrida(k, bias, rate, rounds).mean()
            for rounds in (0 * accepted_rounds, accepted_rounds, np.array(cell.settings["epochs"] - 1))
        )
        names = "expected_at_first", "expected_after_kept_rounds", "expected_after_all_rounds"
        rows.append(
            {
                **cell.table_labels,
                "kept_rounds": accepted_rounds.mean(),
                **dict(zip(names, expected, strict=True)),
                "champions": cell.champions["derrida"].mean(),
            }
        )
    return pd.DataFrame(rows) if rows else None


@wrap_figure
@require_experiment_type("adaptation")
def drift_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The drift of the Derrida coefficient towards k/2 under mutation without selection, and the champions' values.

    Champions are plotted at their mean number of accepted mutation rounds, with 95% intervals.
    """

    def draw_cell(axes: Axes, cell: CellResults) -> None:
        nodes, k, bias, rate = _get_drift_parameters(cell)
        color = style.get_cell_color(cell)
        rounds = np.arange(_SIMULATED_ROUNDS[-1] + 1)
        axes.plot(rounds, compute_expected_derrida(k, bias, rate, rounds), color=color, linewidth=1)
        axes.plot(_SIMULATED_ROUNDS, simulate_derrida(nodes, k, bias, rate), "x", color=color, markersize=3)
        accepted_rounds = _count_accepted_rounds(cell).mean()
        mean, low, high = compute_confidence_interval(cell.compute_replicate_means("derrida"))
        axes.plot([accepted_rounds, accepted_rounds], [low, high], color=color)
        axes.plot(accepted_rounds, mean, "o", color=color, markeredgecolor="black", markersize=5, zorder=3)

    if not (cells := _select_mutation_cells(results)):
        return None
    panel_grid = style.draw_facets(
        cells, [style.get_hue_axis(results)], ("rounds of mutation", "Derrida coefficient"), draw_cell
    )
    for axes in panel_grid.axes:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xticks([0, 1, 10, 100], ["0", "1", "10", "100"])
        axes.set_xlim(-0.2, 600)
        axes.axhspan(*CRITICAL_RANGE, color=style.GREY, alpha=0.12, linewidth=0, zorder=0)
    marker_legend = {"simulated": {"marker": "x", "linestyle": ""}, "champions": {"marker": "o", "linestyle": ""}}
    return panel_grid.add_legend(style.create_hue_legend(results) | {"analytic": {"linewidth": 1}} | marker_legend)


def _select_mutation_cells(results: brinkbot.Results) -> list[CellResults]:
    """Return the cells of `results` that mutate Boolean networks' truth tables by hill climbing, without restarts."""
    return [
        cell
        for cell in list_cells(results)
        if {"table_rate", "bias", "rescore_every"} <= cell.settings.keys()
        and cell.settings["mechanism"] in ("mutation", "hybrid")
        and not cell.settings.get("restart")
    ]


def _get_drift_parameters(cell: CellResults) -> _DriftParameters:
    nodes, k, bias, rate = (cell.settings[name] for name in ("nodes", "k", "bias", "table_rate"))
    entry_count = nodes << k
    flip_fraction = compute_mutation_count(entry_count, rate) / entry_count
    return _DriftParameters(min(nodes, max(k + 1, _MAX_SIMULATED_ENTRIES >> k)), k, bias, flip_fraction)


@functools.lru_cache(maxsize=100)
def _count_accepted_rounds(cell: CellResults) -> np.ndarray:
    """Return the number of accepted mutation rounds in the ancestry of each champion of `cell`."""
    scores = cell.results.series("scores.score", cell.champions.index)
    return HillClimbing.from_settings(cell.settings).count_accepted_variations(scores, cell.least_score)
