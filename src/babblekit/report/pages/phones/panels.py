"""Building blocks of the phone report's multi-panel figures."""

from functools import partial

import pandas as pd

from babblekit.report.charts import plots
from babblekit.report.pages.phones.labels import SERIES_STYLES
from babblekit.report.result import Figure


def build_panel_figure(name: str, caption: str, panels: list[plots.Panel], column_count: int = 2) -> Figure:
    """Return a figure that draws `panels` in a grid, in the learners' colours and markers."""
    return Figure(
        name, caption, partial(plots.draw_panels, panels=panels, styles=SERIES_STYLES, max_columns=column_count)
    )


def build_learner_points(rows: pd.DataFrame, x_values: pd.Series, y_column: str = "accuracy") -> pd.DataFrame:
    """Return a panel's rows: a series for each learner, with `y_column` and its interval, if any, in percent."""
    interval = {bound: 100 * rows[bound] for bound in ("low", "high") if bound in rows}
    return pd.DataFrame({"series": rows["learner"], "x": x_values, "y": 100 * rows[y_column], **interval})
