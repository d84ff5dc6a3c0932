"""The names of built-in result columns, and the validation of user-defined names against collisions."""

from collections.abc import Collection, Iterable

from brinkbot.algorithms.map_elites import MapElites
from brinkbot.core.errors import InputError
from brinkbot.evaluation import information
from brinkbot.experiments.cell import Cell

AREA_PER_EPOCH = "area_per_epoch"
SCORE_AFTER_CHANGE = "score_after_change"
CONTROL_DIFFERENCE = "difference_from_control"
STUDY = "study"  # The label of a cell's directory, in combined results
PARTIAL = "partial"  # Whether a row belongs to an unfinished replicate

# By experiment type. The first metric ranks the cells, unless the study has changes or an `epochs` axis.
SUMMARY_METRICS = {
    "adaptation": ("area", "best_score", "fresh_score", "derrida"),
    "evolution": ("fresh_score", "best_score", "normalized"),
}
ID_COLUMNS = {"adaptation": ("replicate", "robot"), "evolution": ("replicate",)}
STEP_COLUMNS = {"adaptation": "epoch", "evolution": "generation"}
FIRST_STEPS = {"adaptation": 1, "evolution": 0}  # The first value in the step column
STEP_TABLES = ("scores", "gates", "lineage")  # Tables with a row per epoch or generation

_DERIVED_METRICS = {"adaptation": (AREA_PER_EPOCH, SCORE_AFTER_CHANGE), "evolution": ()}
_OTHER_COLUMNS = {
    "adaptation": ("best_epoch", *information.METRIC_NAMES),
    "evolution": ("floor_score", "reference_score", "transfer_score", "generation", "mean_score", "max_score"),
}
_ARCHIVE_COLUMNS = ("elite", "exams")
_DRIFT_COLUMNS = ("kept_rounds", "expected_at_first", "expected_after_kept_rounds", "expected_after_all_rounds")
_RECOVERY_COLUMNS = ("change_at", "before", "after", "end")
_RECOVERY_METRICS = ("loss", "recovery")


def get_reserved_measure_names(experiment_type: str) -> set[str]:
    """Return the built-in column names, for `experiment_type`, of the tables that contain a task's measures."""
    tables = (ID_COLUMNS, SUMMARY_METRICS, _DERIVED_METRICS, _OTHER_COLUMNS)
    return {"score", "champion", "replicate_seed"}.union(*(columns[experiment_type] for columns in tables))


def get_reserved_label_names(experiment_type: str, *, has_changes: bool) -> set[str]:
    """Return the built-in column names, for `experiment_type`, of the result and report tables with cell labels."""
    metrics = [*SUMMARY_METRICS[experiment_type], *_DERIVED_METRICS[experiment_type]]
    names = get_reserved_measure_names(experiment_type) | {STEP_COLUMNS[experiment_type], "finished", "rank"}
    if experiment_type == "adaptation":
        names |= {"incumbent", "champions", *_DRIFT_COLUMNS}
    if has_changes:
        metrics += _RECOVERY_METRICS
        names |= {CONTROL_DIFFERENCE, *_RECOVERY_COLUMNS}
    return names | {metric + suffix for metric in metrics for suffix in ("", "_error", "_low", "_high")}


def get_unique_name(name: str, suffix: str, used_names: Collection[str]) -> str:
    """Return `name`, with `suffix` appended repeatedly until the result is not in `used_names`."""
    while name in used_names:
        name += suffix
    return name


def validate_column_names(cell: Cell, label_names: Collection[str]) -> None:
    """Raise `InputError` if `label_names`, or the measures or traits of `cell`, collide with another column name."""
    experiment_type = cell.settings["kind"]
    components = cell.components
    traits = components.controller_factory.controller_type.traits if experiment_type == "evolution" else ()
    reserved_labels = get_reserved_label_names(experiment_type, has_changes="changes" in cell.settings)
    reserved_measures = get_reserved_measure_names(experiment_type) | set(traits)
    if isinstance(components.method, MapElites):
        measures = [name for phase in components.phases for name in phase.task.measures]
        # Reports identify an archive's descriptors by the suffix "_from".
        edges = {name for name in (*measures, *label_names) if str(name).endswith("_from")}
        edges |= {f"{name}_to" for name in measures}
        reserved_labels |= edges | {"exams"}
        reserved_measures |= edges | set(_ARCHIVE_COLUMNS)
    _validate_names("the setting", label_names, reserved_labels, ())
    reserved_traits = {"score", "replicate", "generation"}
    _validate_names(f"controller = {cell.settings['controller']!r}: the trait", traits, reserved_traits, label_names)
    for phase in components.phases:
        _validate_names(f"task = {phase.task.name!r}: the measure", phase.task.measures, reserved_measures, label_names)


def validate_outcome_names(cell: Cell, outcome_names: Iterable[str]) -> None:
    """Raise `InputError` if a column in `outcome_names` collides with a label or key column of `cell`."""
    experiment_type = cell.settings["kind"]
    for outcome_name in outcome_names:
        if "." in outcome_name:
            table, _, column = outcome_name.partition(".")
        else:
            table, column = "champions", outcome_name
        reserved = {*cell.labels, *ID_COLUMNS[experiment_type]}
        if table in STEP_TABLES:
            reserved.add(STEP_COLUMNS[experiment_type])
        if table == "champions":
            reserved = reserved - {"robot"} | {"replicate_seed", *_DERIVED_METRICS[experiment_type]}
        # Both `elite` columns are built in, so the archive's column is renamed on reading instead.
        # The elites' controllers are read without labels, so a `controller` axis doesn't collide with them.
        if column in reserved and outcome_name not in ("archive.elite", "elites.controller"):
            raise InputError(
                f"the column {column!r} of the table {table!r}, which method = {cell.settings['method']!r} or "
                f"controller = {cell.settings['controller']!r} returns, is already a label or a key column; rename it"
            )


def _validate_names(subject: str, names: Collection[str], reserved: set[str], label_names: Collection[str]) -> None:
    for name in names:
        if not isinstance(name, str) or not name or "." in name:
            raise InputError(f"{subject} {name!r} should be a non-empty string without a dot")
        if name in reserved:
            raise InputError(f"{subject} {name!r} has the name of a result column; rename it")
        if name in label_names:
            raise InputError(f"{subject} {name!r} has the name of a setting that labels the cells; rename it")
        if list(names).count(name) > 1:
            raise InputError(f"{subject} {name!r} is listed more than once; expected unique names")
