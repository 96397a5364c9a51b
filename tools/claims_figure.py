"""Draw the figure of docs/claims.md from runs of `babblekit compare`.

Usage: python tools/claims_figure.py CORPUS_NAME=RUN_DIRECTORY...
"""

import sys
from functools import partial
from pathlib import Path

import pandas as pd

from babblekit.report.charts import plots, style
from babblekit.report.pages.compare import FAMILY_COLOURS

OUTPUT_PATH = Path(__file__).parents[1] / "docs/images/clusters.svg"


def read_primary_scores(run_directory: Path) -> pd.DataFrame:
    """Return each representation's adjusted mutual information, with the columns that a forest plot needs."""
    scores = pd.read_csv(run_directory / "tables/scores.csv")
    representations = pd.read_csv(run_directory / "tables/representations.csv")
    rows = scores.query("measure == 'ami' and test == 'same_dimensions'").merge(representations)
    return rows.assign(label=rows["representation"], x=rows["value"], colour=rows["family"].map(FAMILY_COLOURS))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    panels = {}
    for argument in sys.argv[1:]:
        corpus_name, _, run_directory = argument.partition("=")
        panels[f"{corpus_name}: adjusted mutual information with phones"] = read_primary_scores(Path(run_directory))
    legend = {family.capitalize(): FAMILY_COLOURS[family] for rows in panels.values() for family in rows["family"]}
    svg, _ = style.render_figure(partial(plots.draw_forest_plot, panels=panels, legend=legend))
    OUTPUT_PATH.write_bytes(svg)


if __name__ == "__main__":
    main()
