"""The tidy table of replicates, for analysis in other programs."""

import pandas as pd

import brinkbot
from brinkbot.report.options import wrap_table

_PER_ROBOT_COLUMNS = ("robot", "best_epoch")  # Indices, whose mean has no meaning


@wrap_table
def create_replicate_table(results: brinkbot.Results) -> pd.DataFrame:
    """One row per finished replicate: its labels, index and seed, and the other columns of `champions`.

    In adaptation, the values are the means over the replicate's robots.
    """
    champions = results.champions
    key_columns = [*results.label_columns, "replicate", "replicate_seed"]
    values = champions.drop(columns=key_columns, errors="ignore")
    if results.kind == "adaptation":
        is_first_robot = champions["robot"] == 0
        values = values.drop(columns=list(_PER_ROBOT_COLUMNS), errors="ignore").select_dtypes(["number", "bool"])
        values = values.groupby(is_first_robot.cumsum()).mean(skipna=False)
        champions = champions[is_first_robot]
    return champions.filter(key_columns).reset_index(drop=True).join(values.reset_index(drop=True))
