"""Heat maps of MAP-Elites archives."""

import numpy as np
from matplotlib.collections import PolyCollection

import brinkbot
from brinkbot.report import layout
from brinkbot.report.cells import list_cells
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure
from brinkbot.report.recordings import format_champion_title


@wrap_figure
def archive_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The score of each niche's elite, in the replicate with the median champion. Empty niches are white.

    With more than two descriptors, it shows the maximum score for each bin of the first two.
    """
    cells = [cell for cell in list_cells(results) if results.has_series("archive.score", cell.champions.index[0])]
    if not cells:
        return None
    champions = [
        cell.champions["fresh_score"].sort_values(kind="stable").index[len(cell.champions) // 2] for cell in cells
    ]
    panel_grid = layout.create_panels(list(map(format_champion_title, cells, champions, strict=True)), aspect=0.65)
    for axes, champion in zip(panel_grid.axes, champions, strict=False):
        elites = results.archive[results.archive["champion"] == champion].dropna(axis=1).sort_values("score")
        names = [name.removesuffix("_from") for name in elites.columns if name.endswith("_from")][:2]
        edges = [elites[[f"{name}_from", f"{name}_to"]].to_numpy() for name in names]
        # A constant descriptor has bins of zero width, which are widened to 1.
        edges = [bounds + np.array([-0.5, 0.5]) * (np.ptp(bounds) == 0) for bounds in edges]
        x_edges = edges[0]
        y_edges = edges[1] if len(edges) > 1 else np.tile([0, 1], (len(elites), 1))
        corners = np.stack([np.take(x_edges, [0, 1, 1, 0], axis=1), np.take(y_edges, [0, 0, 1, 1], axis=1)], axis=2)
        niches = PolyCollection(list(corners), array=elites["score"].to_numpy(), edgecolors="face", linewidths=0.2)
        axes.add_collection(niches)
        axes.autoscale(tight=True)
        axes.set_xlabel(layout.truncate_text(names[0]))
        if len(names) > 1:
            axes.set_ylabel(layout.truncate_text(names[1]))
        else:
            axes.set_yticks([])
        panel_grid.figure.colorbar(niches, ax=axes, label="score")
    return panel_grid
