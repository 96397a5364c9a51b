"""The report of `babblekit embed`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from babblekit.report.charts import ear_charts, plots
from babblekit.report.charts.style import BLUE, ORANGE
from babblekit.report.pages.caveats import SPECTROGRAMS_OMITTED
from babblekit.report.result import Figure, Result, Section, Table
from babblekit.report.text import format_count, format_number, format_percent
from babblekit.settings import EmbedSettings

_EXAMPLE_CLIP_COUNT = 3
_SEPARATION_SILHOUETTE = 0.25
_SIGNIFICANCE_LEVEL = 0.05
_MIN_CLUSTER_PURITY = 0.5
_SERIES_STYLES = {
    "training": plots.SeriesStyle("Training clips", BLUE, "o"),
    "held_out": plots.SeriesStyle("Held-out clips", ORANGE, "s"),
}
_UNINFORMATIVE_PROBES_NOTE = (
    "This autoencoder reconstructs clips no better than their mean does, so its phone probes are uninformative. "
    "Train it for longer."
)


class Reconstruction(NamedTuple):
    """The autoencoder's performance on held-out clips.

    Attributes:
        inputs: Spectrograms of shape (n_clips, n_frequencies, n_frames).
        outputs: Their reconstructions, of the same shape.
        variance_explained: 1 - mean squared error / variance.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    variance_explained: float


class PhoneProbes(NamedTuple):
    """Measurements of phone clusters in the embedding of held-out tokens.

    Attributes:
        tokens: The table `tokens`.
        scores: The table `probes`.
        masks: Which rows of `tokens` belong to each probe, by its name.
        adjusted_mutual_information: Between the tokens' phones and their k-means clusters.
        silhouette: The mean silhouette coefficient of the tokens, grouped by phone.
        compute_projections: Returns t-SNE coordinates of shape (n_tokens, 2) by perplexity. It is slow, and is called
            only when the figure is drawn, which the cells of an experiment never do.
    """

    tokens: pd.DataFrame
    scores: pd.DataFrame
    masks: Mapping[str, np.ndarray]
    adjusted_mutual_information: float
    silhouette: float
    compute_projections: Callable[[], Mapping[int, np.ndarray]]


def build_report(
    settings: EmbedSettings,
    tables: Mapping[str, pd.DataFrame],
    reconstruction: Reconstruction,
    probes: PhoneProbes | None,
    notes: Sequence[str],
) -> Result:
    """Build the result of `embed` from the tables `learning` and `pca`. `probes` is None if they were not run."""
    final_errors = tables["learning"].groupby("clips")["error"].last()
    pca_totals = tables["pca"]["total"]
    headline = {
        "variance_explained": reconstruction.variance_explained,
        "held_out_error": final_errors["held_out"],
        "training_error": final_errors["training"],
        "pca_same_dimensions": float(pca_totals.head(settings.dimensions).iloc[-1]),
        "pca_64": float(pca_totals.iloc[-1]),
        "clips_seen": settings.passes,
    }
    clip_count, frequency_count, frame_count = reconstruction.inputs.shape
    model = f"{settings.embedding} from {frequency_count} x {frame_count} to {settings.dimensions} dimensions"
    result = Result(
        title="A spectrogram autoencoder of Strange (2019)",
        subtitle=f"{settings.subject}: {model}",
        settings=settings,
        findings=_describe_reconstruction(headline, clip_count, len(pca_totals)),
        notes=list(notes),
        sections=[_build_reconstruction_section(settings, tables, reconstruction)],
        tables=dict(tables),
        headline=headline,
    )
    if probes is not None:
        _add_probes(result, probes)
        if reconstruction.variance_explained <= 0:
            result.notes.insert(0, _UNINFORMATIVE_PROBES_NOTE)
    return result


def _describe_reconstruction(headline: Mapping[str, float], clip_count: int, component_count: int) -> list[str]:
    if headline["variance_explained"] > 0:
        performance = f"explains {format_percent(headline['variance_explained'])} of the variance"
    else:
        performance = "does no better than the mean spectrogram"
    return [
        f"On {clip_count:,} held-out clips the autoencoder {performance}. Principal components of the training clips "
        f"explain {format_percent(headline['pca_same_dimensions'])} of the held-out variance with the same number of "
        f"dimensions, and {format_percent(headline['pca_64'])} with {format_count(component_count, 'component')}.",
        f"The autoencoder's mean squared error is {format_number(headline['training_error'])} on training clips and "
        f"{format_number(headline['held_out_error'])} on held-out clips.",
    ]


def _build_reconstruction_section(
    settings: EmbedSettings, tables: Mapping[str, pd.DataFrame], reconstruction: Reconstruction
) -> Section:
    learning_curves = tables["learning"].rename(columns={"clips": "series", "epoch": "x", "error": "y"})
    pca_curve = pd.DataFrame({"series": "held_out", "x": tables["pca"]["component"], "y": 100 * tables["pca"]["total"]})
    panels = [
        plots.Panel("Learning curve", learning_curves, "Epoch", "Mean squared error", connect_points=True),
        plots.Panel("PCA baseline", pca_curve, "Principal components", "Variance explained (%)", connect_points=True),
    ]
    learning_figure = Figure(
        "learning",
        "Reconstruction error during training, and the held-out variance that principal components explain.",
        partial(plots.draw_panels, panels=panels, styles=_SERIES_STYLES),
    )
    examples = _build_example_figure(reconstruction) if settings.include_audio else SPECTROGRAMS_OMITTED
    return Section("Reconstruction", [learning_figure, examples])


def _build_example_figure(reconstruction: Reconstruction) -> Figure:
    spectrograms = []
    titles = []
    for index in range(min(_EXAMPLE_CLIP_COUNT, len(reconstruction.inputs))):
        spectrograms += [reconstruction.inputs[index], reconstruction.outputs[index]]
        titles.append(f"Clip {index + 1}")
    draw = partial(ear_charts.draw_reconstructions, spectrograms=spectrograms, titles=titles, ylabel="Frequency bin")
    return Figure("reconstructions", "Spectrograms of held-out clips, and the autoencoder's reconstructions.", draw)


def _add_probes(result: Result, probes: PhoneProbes) -> None:
    """Add the probes' tables, headline values, findings and section to `result`."""
    rows = probes.scores.to_dict("records")
    result.tables |= {"tokens": probes.tokens, "probes": probes.scores}
    result.headline |= {
        "phone_ami": probes.adjusted_mutual_information,
        "phone_silhouette": probes.silhouette,
        "probe": {row["probe"]: {"share": row["share"], "chance": row["chance"]} for row in rows},
    }
    verdict = "form" if probes.silhouette > _SEPARATION_SILHOUETTE else "do not form"
    result.findings.append(
        f"In this embedding, phones {verdict} separate clusters: their silhouette coefficient is "
        f"{probes.silhouette:.2f}, where 1 is complete separation, and their adjusted mutual information with k-means "
        f"clusters is {probes.adjusted_mutual_information:.2f}."
    )
    result.findings += [_describe_probe(row) for row in rows]
    result.sections.append(_build_probe_section(probes))


def _describe_probe(row: Mapping[str, Any]) -> str:
    """Return the finding for one row of the table `probes`."""
    if row["p"] >= _SIGNIFICANCE_LEVEL:
        verdict = "are scattered"
    elif row["share"] >= _MIN_CLUSTER_PURITY:
        verdict = "form a cluster"
    else:
        verdict = "are closer together than by chance"
    return (
        f"The {row['tokens']} tokens of {row['probe']} {verdict}: {format_percent(row['share'])} of their nearest "
        f"neighbours belong to the same set, against {format_percent(row['chance'])} for random tokens of matched "
        "duration."
    )


def _build_probe_section(probes: PhoneProbes) -> Section:
    scores = probes.scores
    display_table = scores.assign(
        share=100 * scores["share"], chance=100 * scores["chance"], p=scores["p"].map(format_number)
    ).rename(columns=str.capitalize)
    caption = "t-SNE projections of the held-out phone tokens, at several perplexities."
    parts: list[Figure | Table] = [
        Figure("probes", caption, partial(_draw_projections, probes=probes)),
        Table("Nearest neighbours that belong to the same probe (%)", display_table, "probes"),
    ]
    return Section("Do phones form clusters?", parts)


def _draw_projections(figure: Any, probes: PhoneProbes) -> None:
    projections = {f"Perplexity {perplexity}": points for perplexity, points in probes.compute_projections().items()}
    ear_charts.draw_probe_projections(figure, projections, probes.masks)
