"""Report figures and tables. Each function takes a study's `Results`, and returns `None` if not applicable."""

from brinkbot.report.adaptation import area_figure, best_figure, curve_figure, derrida_figure, information_figure
from brinkbot.report.archives import archive_figure
from brinkbot.report.arenas import arena_figure, path_figure
from brinkbot.report.behaviour import activity_figure, knock_out_figure, picture_figure, trace_figure
from brinkbot.report.brains import circuit_figure
from brinkbot.report.changes import earned_figure, incumbent_figure, recovery_table
from brinkbot.report.comparisons import cell_table, headlines, wilcoxon_figure, wilcoxon_table
from brinkbot.report.conditions import create_condition_table, draw_condition_figure
from brinkbot.report.evolution import (
    cluster_figure,
    draw_behavioral_diversity_figure,
    draw_genotypic_diversity_figure,
    final_figure,
    gate_figure,
    gate_table,
    generation_figure,
)
from brinkbot.report.latex import to_latex
from brinkbot.report.machines import draw_machine_figure
from brinkbot.report.page import write_report
from brinkbot.report.pareto import create_hypervolume_table, draw_pareto_figure
from brinkbot.report.partial import draw_partial_figure
from brinkbot.report.published import findings_table, published_area_table, published_rank_table
from brinkbot.report.regimes import drift_figure, drift_table, information_table, rank_figure, rank_table
from brinkbot.report.replicates import create_replicate_table
from brinkbot.report.transfer import create_transfer_table, draw_transfer_figure

__all__ = [
    "activity_figure",
    "archive_figure",
    "area_figure",
    "arena_figure",
    "best_figure",
    "cell_table",
    "circuit_figure",
    "cluster_figure",
    "create_condition_table",
    "create_hypervolume_table",
    "create_replicate_table",
    "create_transfer_table",
    "curve_figure",
    "derrida_figure",
    "draw_behavioral_diversity_figure",
    "draw_condition_figure",
    "draw_genotypic_diversity_figure",
    "draw_machine_figure",
    "draw_pareto_figure",
    "draw_partial_figure",
    "draw_transfer_figure",
    "drift_figure",
    "drift_table",
    "earned_figure",
    "final_figure",
    "findings_table",
    "gate_figure",
    "gate_table",
    "generation_figure",
    "headlines",
    "incumbent_figure",
    "information_figure",
    "information_table",
    "knock_out_figure",
    "path_figure",
    "picture_figure",
    "published_area_table",
    "published_rank_table",
    "rank_figure",
    "rank_table",
    "recovery_table",
    "to_latex",
    "trace_figure",
    "wilcoxon_figure",
    "wilcoxon_table",
    "write_report",
]
