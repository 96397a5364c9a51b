"""Audio in a report: WAV encoding, spectrograms with control tracks, and a midsagittal animation of the tract."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import soundfile

from babblekit.report.charts.style import BLACK, BLUE, FIGURE_WIDTH_INCHES, GREEN, ORANGE, PURPLE, SKY, VERMILION
from babblekit.synthesis.articulation import CONTROL_INDEX
from babblekit.synthesis.controls import GROUPS, Control
from babblekit.synthesis.voice import Voice

_TRACK_COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK)
_SPECTROGRAM_HEIGHT_INCHES = 1.7
_TRACK_HEIGHT_INCHES = 0.8

_DYNAMIC_RANGE_DB = 60
_MIN_PEAK_LEVEL_DB = -90  # so that silence is drawn white
_MAX_FREQUENCY_KHZ = 8
_WINDOW_MILLISECONDS = 8
_MIN_HOP_MILLISECONDS = 2
_TARGET_FRAME_COUNT = 3000  # the hop is lengthened to keep long audio near this
_FFT_SIZE = 512
_PRE_EMPHASIS = 0.95

# The outer wall of the tract, along the back of the pharynx and the palate. Each position, from 0 at the glottis to 1
# at the lips, has its (x, y) in the SVG of page.html.
_WALL_POINTS = {
    0.0: (84, 268),
    0.15: (76, 222),
    0.3: (74, 172),
    0.42: (82, 130),
    0.5: (104, 104),
    0.6: (142, 88),
    0.72: (188, 86),
    0.86: (236, 98),
    1.0: (284, 106),
}
_REST_WIDTH_PIXELS = 21
_WIDTH_STEPS_PER_PIXEL = 4  # as in tract_animation.js
_MAX_BYTE = 255
_SATURATING_PHONATION = 0.5


def encode_wav(samples: np.ndarray, rate: int) -> bytes:
    """Encode samples as a WAV file: 16-bit PCM, or floating point if 16 bits would clip."""
    buffer = io.BytesIO()
    subtype = "PCM_16" if np.abs(samples).max(initial=0) < 1 else "FLOAT"
    soundfile.write(buffer, samples, rate, subtype, format="WAV")
    return buffer.getvalue()


def build_tract_animation(voice: Voice, controls: np.ndarray) -> dict[str, Any]:
    """Build the JSON data from which tract_animation.js draws the tract.

    Args:
        voice: The synthesiser.
        controls: One utterance, shape (n_frames, n_controls).

    Returns:
        `wall`, the x, y and inward unit normal of each point on the outer wall; `rate`, the frame rate in Hz; and
        `frames`, in base64. A frame has a byte for the width at each wall point, one for the velum opening and one for
        phonation.
    """
    from scipy.interpolate import CubicSpline

    wall = CubicSpline(list(_WALL_POINTS), list(_WALL_POINTS.values()), bc_type="natural")
    positions = np.concatenate([[0], voice.tube.tract.positions, [1]])
    tangents = wall(positions, nu=1)
    inward_normals = tangents[:, ::-1] * [-1, 1] / np.linalg.norm(tangents, axis=1, keepdims=True)

    batch = controls[None]
    widths_pixels = np.pad(voice.widths(batch)[0], ((0, 0), (1, 1)), "edge") * _REST_WIDTH_PIXELS
    velum_opening = voice.compute_poses(batch)[CONTROL_INDEX["velum"], :, 0]
    phonation = voice.feel(batch).phonation[0] / _SATURATING_PHONATION
    frames = np.column_stack([_WIDTH_STEPS_PER_PIXEL * widths_pixels, _MAX_BYTE * velum_opening, _MAX_BYTE * phonation])
    return {
        "wall": np.hstack([wall(positions), inward_normals]).round(3).tolist(),
        "rate": voice.frame_rate,
        "frames": base64.b64encode(frames.clip(0, _MAX_BYTE).round().astype(np.uint8).tobytes()).decode(),
    }


def draw_spectrograms_and_tracks(
    figure: Any,
    waveforms: Mapping[str, tuple[np.ndarray, int]],
    tracks: np.ndarray,
    controls: Sequence[Control],
    frame_rate: int,
) -> None:
    """Draw a spectrogram of each waveform and a panel for each group of controls, on one time axis.

    Args:
        figure: The figure to fill.
        waveforms: By title, each waveform and its sampling rate in Hz.
        tracks: Control values, shape (n_frames, n_controls). Controls that stay at rest are not drawn.
        controls: The specification of each column of `tracks`.
        frame_rate: The frame rate of `tracks` in Hz.
    """
    active_tracks = [
        (control, track) for control, track in zip(controls, tracks.T, strict=True) if (track != control.rest).any()
    ]
    groups = [group for group in GROUPS if any(control.group == group for control, _ in active_tracks)]
    heights = [_SPECTROGRAM_HEIGHT_INCHES] * len(waveforms) + [_TRACK_HEIGHT_INCHES] * len(groups)
    figure.set_size_inches(FIGURE_WIDTH_INCHES, 0.6 + sum(heights))
    axes = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for axis, (title, (samples, sample_rate)) in zip(axes, waveforms.items(), strict=False):
        _draw_spectrogram(axis, title, samples, sample_rate)
    for axis, group in zip(axes[len(waveforms) :], groups, strict=True):
        group_tracks = [(control, track) for control, track in active_tracks if control.group == group]
        for (control, track), colour in zip(group_tracks, _TRACK_COLOURS, strict=False):
            axis.plot(np.arange(len(track)) / frame_rate, track, color=colour, linewidth=1, label=control.name)
        min_value = min(control.low for control, _ in group_tracks)
        axis.set(ylabel=group.capitalize().replace(" ", "\n"), ylim=(min_value - 0.08, 1.08))
        axis.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7, labelspacing=0.1, handlelength=1.2)
    axes[-1].set(xlabel="Time (s)", xlim=(0, len(tracks) / frame_rate))


def _draw_spectrogram(axis: Any, title: str, samples: np.ndarray, rate: int) -> None:
    levels_db = _compute_spectrogram(samples, rate)
    nyquist_khz = rate / 2000
    peak_db = max(levels_db.max(), _MIN_PEAK_LEVEL_DB)
    axis.imshow(
        levels_db,
        "Greys",
        aspect="auto",
        origin="lower",
        extent=(0, len(samples) / rate, 0, nyquist_khz),
        vmin=peak_db - _DYNAMIC_RANGE_DB,
        vmax=peak_db,
    )
    axis.set(title=title, ylabel="Frequency (kHz)", ylim=(0, _MAX_FREQUENCY_KHZ))


def _compute_spectrogram(samples: np.ndarray, rate: int) -> np.ndarray:
    """Compute a pre-emphasised broadband spectrogram in dB, shape (n_bins, n_frames)."""
    window = np.hanning(rate * _WINDOW_MILLISECONDS // 1000)
    hop = max(rate * _MIN_HOP_MILLISECONDS // 1000, len(samples) // _TARGET_FRAME_COUNT)
    padded = np.pad(samples, len(window) // 2 + 1)
    emphasised = padded[1:] - _PRE_EMPHASIS * padded[:-1]
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, len(window))[::hop]
    return 20 * np.log10(np.abs(np.fft.rfft(frames * window, _FFT_SIZE)).T / window.sum() + 1e-10)
