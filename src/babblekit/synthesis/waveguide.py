"""Time-domain synthesis: a Kelly-Lochbaum waveguide, with one utterance in each of the 16 lanes of a SIMD vector.

In the kernels, `coefficients` is one column of the coefficient table for each lane, shape (n_rows, LANES), and `state`
holds the filter memories and the backward wave of each section, shape (_FIRST_WAVE + n_sections, LANES). Forward waves
travel from the glottis to the open ends within one sample, so they need no state.
"""

import functools
from typing import Any

import numpy as np

from babblekit.features.dsp import SAMPLE_RATE
from babblekit.runtime import simd
from babblekit.runtime.simd import (
    LANES,
    broadcast,
    fractional_part,
    kernel,
    load,
    load_row,
    minimum,
    multiply_add,
    splat,
    store,
)
from babblekit.synthesis import layout
from babblekit.synthesis.articulation import FRAME_RATE, SECTION_COUNT
from babblekit.synthesis.tube import ASPIRATION_POLE, FRICATION_POLE, Tube

HOP_LENGTH = SAMPLE_RATE // FRAME_RATE
"""Output samples per control frame."""

_MAX_POSES_PER_TABLE = 2048  # a table of this size fits in the CPU cache
_MIN_UPDATES_PER_FRAME = 90  # of the coefficients, which puts the zipper noise above the output's Nyquist frequency
# The nasal tract is rigid after its first two sections, so later rows need no interpolation.
_TIME_VARYING_ROW_COUNT = layout.HEADER_ROW_COUNT + (SECTION_COUNT + 2) * layout.ROWS_PER_SECTION

_RESAMPLER_ZERO_CROSSINGS = 10  # on each side of the sinc
_RESAMPLER_KAISER_BETA = 6

_PULSE_NORMALISATION = np.float32(27 / 4)  # x² (1 - x) peaks at 4 / 27
_PULSE_MEAN = np.float32(0.4)  # approximate, over a whole period
_SUBNORMAL_GUARD = np.float32(1e-20)  # added to the source, so that silence never decays into slow subnormal numbers
_ROUNDING_OFFSET = np.float32(1e-10)  # added to the output and subtracted again, it rounds the guard to exactly 0

# Rows of `state`.
_PHASE = 0
_FIRST_TILT_FILTER = 1
_SECOND_TILT_FILTER = 2
_ASPIRATION_FILTER = 3
_FRICATION_FILTER = 4
_PREVIOUS_NASAL_FLOW = 5
_PREVIOUS_TOTAL_FLOW = 6
_PREVIOUS_LIP_WAVE = 7
_PREVIOUS_NOSTRIL_WAVE = 8
_FIRST_WAVE = 9


def synthesize_poses(tube: Tube, poses: np.ndarray, seed: int) -> np.ndarray:
    """Run the waveguide. Each frame moves linearly from the previous pose and ends at its own.

    Args:
        tube: The speaker's acoustic model.
        poses: Shape (n_controls, n_frames, n).
        seed: Seed of the noise sources. Every utterance gets the same noise, so none depends on its batch index.

    Returns:
        Waveforms at 16 kHz, shape (n, n_frames * HOP_LENGTH).
    """
    _, frame_count, utterance_count = poses.shape
    waveforms = np.empty((utterance_count, frame_count * HOP_LENGTH), np.float32)
    taps, first_tap_rows = _design_resampler(tube.steps_per_frame)

    @functools.lru_cache(maxsize=64)
    def draw_noise_second(first_frame: int) -> np.ndarray:
        rng = np.random.default_rng([seed % 2**64, first_frame])
        return rng.standard_normal((FRAME_RATE, tube.steps_per_frame, 2), np.float32)

    row_count = layout.HEADER_ROW_COUNT + layout.ROWS_PER_SECTION * tube.total_section_count
    for first_utterance in range(0, utterance_count, LANES):
        batch = slice(first_utterance, first_utterance + LANES)
        batch_poses = poses[:, :, batch]
        state = simd.allocate_aligned_zeros((_FIRST_WAVE + tube.total_section_count, LANES), np.float32)
        radiated = simd.allocate_aligned_zeros((taps.shape[1] + tube.steps_per_frame, LANES), np.float32)
        coefficients = simd.allocate_aligned_zeros((row_count + 1, LANES), np.float32)
        ramps = simd.allocate_aligned_zeros((2 * row_count, LANES), np.float32)
        block_length = max(1, _MAX_POSES_PER_TABLE // batch_poses.shape[2] // FRAME_RATE) * FRAME_RATE
        for start in range(0, frame_count, block_length):
            end = min(start + block_length, frame_count)
            noise = np.concatenate([draw_noise_second(frame) for frame in range(start, end, FRAME_RATE)])
            _run_waveguide(
                _build_block_table(tube, batch_poses, start, end),
                tube.tract.velum_section,
                noise[: end - start],
                taps,
                first_tap_rows,
                ramps,
                coefficients,
                state,
                radiated,
                waveforms[batch],
                start,
            )
    return waveforms


def _build_block_table(tube: Tube, poses: np.ndarray, start: int, end: int) -> np.ndarray:
    """Build the coefficient table for the frames `start - 1` to `end - 1` of poses (n_controls, n_frames, n).

    Columns are ordered by frame, then by utterance. One earlier frame is read for its oral pressure.
    """
    control_count, _, utterance_count = poses.shape
    flat_poses = poses[:, np.maximum(np.arange(start - 2, end), 0)].reshape(control_count, -1)
    widths = tube.tract.compute_widths(flat_poses)
    steady_pressure = tube.compute_oral_pressure(flat_poses, widths)
    current = slice(utterance_count, None)
    previous = slice(None, -utterance_count)
    oral_pressure = tube.smooth_oral_pressure(steady_pressure[current], steady_pressure[previous])
    return tube.build_coefficient_table(flat_poses[:, current], widths[:, current], oral_pressure)


@functools.lru_cache(maxsize=32)
def _design_resampler(steps_per_frame: int) -> tuple[np.ndarray, np.ndarray]:
    """Design a polyphase Kaiser-windowed sinc filter from the tube's internal rate to 16 kHz.

    Returns:
        For each output sample of a frame: its taps, shape (HOP_LENGTH, n_taps), and the row of the radiated signal
        that the first tap multiplies, shape (HOP_LENGTH,).
    """
    half_length = int(np.ceil(_RESAMPLER_ZERO_CROSSINGS * steps_per_frame / HOP_LENGTH))
    positions = np.arange(HOP_LENGTH) * steps_per_frame / HOP_LENGTH
    offsets = np.arange(2 * half_length) - half_length + 1 - (positions % 1)[:, None]
    window = np.i0(_RESAMPLER_KAISER_BETA * np.sqrt(1 - (offsets / half_length) ** 2))
    taps = np.sinc(offsets * HOP_LENGTH / steps_per_frame) * window
    return (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32), positions.astype(np.int64) + 1


@simd.inlined
def _apply_low_pass(state: np.ndarray, row: int, value: Any, pole: Any) -> Any:
    """Advance the one-pole low-pass filter whose memory is `state[row]`, and return its output."""
    output = multiply_add(pole, load_row(state, row) - value, value)
    store(state, row * LANES, output)
    return output


@simd.inlined
def _advance_sources(coefficients: np.ndarray, state: np.ndarray, noise: np.ndarray, noise_offset: int) -> Any:
    """Return the next sample of the glottal flow and of the aspiration and frication noises, the last two unscaled.

    The flow is Rosenberg's polynomial pulse, a cubic during the open phase. It also modulates both noises.
    """
    one = splat(np.float32(1))
    phase = fractional_part(load_row(state, _PHASE) + load_row(coefficients, layout.PHASE_INCREMENT))
    store(state, _PHASE * LANES, phase)
    open_phase = minimum(phase * load_row(coefficients, layout.INVERSE_OPEN_QUOTIENT), one)
    pulse = splat(_PULSE_NORMALISATION) * open_phase * open_phase * (one - open_phase)

    flow = multiply_add(load_row(coefficients, layout.VOICING_AMPLITUDE), pulse, splat(_SUBNORMAL_GUARD))
    flow = _apply_low_pass(state, _FIRST_TILT_FILTER, flow, load_row(coefficients, layout.TILT_POLE))
    flow = _apply_low_pass(state, _SECOND_TILT_FILTER, flow, load_row(coefficients, layout.TILT_POLE))

    modulation = multiply_add(load_row(coefficients, layout.PHONATION), pulse - splat(_PULSE_MEAN), one)
    aspiration = broadcast(noise, noise_offset)
    aspiration = _apply_low_pass(state, _ASPIRATION_FILTER, aspiration, splat(np.float32(ASPIRATION_POLE)))
    frication = broadcast(noise, noise_offset + 1)
    frication = _apply_low_pass(state, _FRICATION_FILTER, frication, splat(np.float32(FRICATION_POLE)))
    return flow, aspiration * modulation, frication * modulation


@simd.inlined
def _load_backward_wave(coefficients: np.ndarray, state: np.ndarray, section: int) -> Any:
    """Return the backward wave that arrives at the upstream side of `section`, after the section's losses."""
    first_row = layout.HEADER_ROW_COUNT + section * layout.ROWS_PER_SECTION
    return load_row(coefficients, first_row + layout.ROUND_TRIP_GAIN) * load_row(state, _FIRST_WAVE + section)


@simd.inlined
def _propagate_wave(
    coefficients: np.ndarray, state: np.ndarray, first_section: int, last_section: int, forward: Any, frication: Any
) -> Any:
    """Scatter the forward wave from `first_section` to `last_section`, and store the new backward waves.

    `frication` is the noise sample that the junctions inject, or None for no noise.
    """
    for section in range(first_section + 1, last_section + 1):
        first_row = layout.HEADER_ROW_COUNT + section * layout.ROWS_PER_SECTION
        backward = _load_backward_wave(coefficients, state, section)
        transmission = load_row(coefficients, first_row + layout.TRANSMISSION)
        reflection = load_row(coefficients, first_row + layout.REFLECTION)
        transmitted = transmission * backward
        reflected = reflection * backward
        if frication is not None:
            backward_gain = load_row(coefficients, first_row + layout.BACKWARD_FRICATION)
            forward_gain = load_row(coefficients, first_row + layout.FORWARD_FRICATION)
            transmitted = multiply_add(backward_gain, frication, transmitted)
            reflected = multiply_add(forward_gain, frication, reflected)
        store(state, (_FIRST_WAVE + section - 1) * LANES, multiply_add(reflection, forward, transmitted))
        # Subtracting from -0.0 compiles to a negation, which is fused into the multiply-add.
        forward = multiply_add(transmission, forward, splat(np.float32(-0.0)) - reflected)
    return forward


@simd.inlined
def _scatter_at_velum(coefficients: np.ndarray, state: np.ndarray, velum_section: int, forward: Any) -> Any:
    """Scatter at the three-way junction. Return the forward waves that enter the oral and the nasal tract."""
    pharyngeal_weight = load_row(coefficients, layout.PHARYNGEAL_WEIGHT)
    oral_weight = load_row(coefficients, layout.ORAL_WEIGHT)
    nasal_weight = load_row(coefficients, layout.NASAL_WEIGHT)
    oral_backward = _load_backward_wave(coefficients, state, velum_section)
    nasal_backward = _load_backward_wave(coefficients, state, SECTION_COUNT)
    pressure = multiply_add(pharyngeal_weight, forward, oral_weight * oral_backward + nasal_weight * nasal_backward)
    store(state, (_FIRST_WAVE + velum_section - 1) * LANES, pharyngeal_weight * pressure - forward)
    return oral_weight * pressure - oral_backward, nasal_weight * pressure - nasal_backward


@simd.inlined
def _radiate_wave(
    coefficients: np.ndarray, state: np.ndarray, end_row: int, memory_row: int, section: int, forward: Any
) -> Any:
    """Reflect the forward wave at the open end of `section`, and return the volume velocity that leaves it."""
    b0 = load_row(coefficients, end_row + layout.END_B0)
    b1 = load_row(coefficients, end_row + layout.END_B1)
    feedback = load_row(coefficients, end_row + layout.END_FEEDBACK)
    reflected = b0 * forward + b1 * load_row(state, memory_row)
    reflected = multiply_add(feedback, load_row(state, _FIRST_WAVE + section), reflected)
    store(state, memory_row * LANES, forward)
    store(state, (_FIRST_WAVE + section) * LANES, reflected)
    return load_row(coefficients, end_row + layout.END_WIDTH) * (forward - reflected)


@kernel
def _run_waveguide(
    table: np.ndarray,
    velum_section: int,
    noise: np.ndarray,
    taps: np.ndarray,
    first_tap_rows: np.ndarray,
    ramps: np.ndarray,
    coefficients: np.ndarray,
    state: np.ndarray,
    radiated: np.ndarray,
    waveforms: np.ndarray,
    start_frame: int,
) -> None:
    """Synthesise one block of frames for up to LANES utterances.

    Args:
        table: From `_build_block_table`.
        velum_section: The index of the first oral section.
        noise: White noise for aspiration and frication, shape (n_block_frames, steps_per_frame, 2).
        taps: From `_design_resampler`.
        first_tap_rows: From `_design_resampler`.
        ramps: A buffer (2 * n_rows, LANES) for each coefficient's value at the start of a frame and its change.
        coefficients: A buffer (n_rows + 1, LANES). Its last row unpacks an output vector into lanes.
        state: The state of the waveguide, carried from block to block.
        radiated: The output at the internal rate, shape (n_taps + steps_per_frame, LANES). Its first rows are the
            resampler's history, carried from block to block.
        waveforms: The output, shape (n, n_samples), of which this block's samples are written.
        start_frame: The index of the block's first frame in the utterances.
    """
    steps_per_frame = noise.shape[1]
    tap_count = taps.shape[1]
    row_count = len(table)
    utterance_count = len(waveforms)
    lip_section = SECTION_COUNT - 1
    nostril_section = len(state) - _FIRST_WAVE - 1
    update_interval = steps_per_frame // _MIN_UPDATES_PER_FRAME
    for frame in range(len(noise)):
        for row in range(row_count):
            offset = row * table.shape[1] + frame * utterance_count
            store(ramps, 2 * row * LANES, load(table, offset))
            store(ramps, (2 * row + 1) * LANES, load(table, offset + utterance_count) - load(table, offset))

        # Updates stay evenly spaced across frame boundaries.
        next_update_step = -(start_frame + frame) * steps_per_frame % update_interval
        for step in range(steps_per_frame):
            if step == next_update_step:
                next_update_step += update_interval
                weight = splat(np.float32(min(1, (step + update_interval / 2) / steps_per_frame)))
                for row in range(row_count if step < update_interval else _TIME_VARYING_ROW_COUNT):
                    value = multiply_add(weight, load_row(ramps, 2 * row + 1), load_row(ramps, 2 * row))
                    store(coefficients, row * LANES, value)

            noise_offset = 2 * (frame * steps_per_frame + step)
            glottal_flow, aspiration, frication = _advance_sources(coefficients, state, noise, noise_offset)
            forward = (
                load_row(coefficients, layout.GLOTTAL_REFLECTION) * _load_backward_wave(coefficients, state, 0)
                + glottal_flow
                + load_row(coefficients, layout.ASPIRATION_AMPLITUDE) * aspiration
            )
            forward = _propagate_wave(coefficients, state, 0, velum_section - 1, forward, frication)
            oral, nasal = _scatter_at_velum(coefficients, state, velum_section, forward)
            oral = _propagate_wave(coefficients, state, velum_section, lip_section, oral, frication)
            nasal = _propagate_wave(coefficients, state, SECTION_COUNT, nostril_section, nasal, None)

            oral_flow = _radiate_wave(coefficients, state, layout.LIPS, _PREVIOUS_LIP_WAVE, lip_section, oral)
            total_flow = oral_flow + load_row(state, _PREVIOUS_NASAL_FLOW)
            nasal_flow = _radiate_wave(
                coefficients, state, layout.NOSTRILS, _PREVIOUS_NOSTRIL_WAVE, nostril_section, nasal
            )
            store(state, _PREVIOUS_NASAL_FLOW * LANES, nasal_flow)
            # The radiated pressure is the time derivative of the flow.
            store(radiated, (tap_count + step) * LANES, total_flow - load_row(state, _PREVIOUS_TOTAL_FLOW))
            store(state, _PREVIOUS_TOTAL_FLOW * LANES, total_flow)

        for sample in range(HOP_LENGTH):
            even_sum = odd_sum = splat(_ROUNDING_OFFSET)  # two accumulators hide the latency of the multiply-add
            for tap in range(0, tap_count, 2):
                offset = sample * tap_count + tap
                row = first_tap_rows[sample] + tap
                even_sum = multiply_add(broadcast(taps, offset), load_row(radiated, row), even_sum)
                odd_sum = multiply_add(broadcast(taps, offset + 1), load_row(radiated, row + 1), odd_sum)
            store(coefficients, row_count * LANES, even_sum + odd_sum - splat(_ROUNDING_OFFSET + _ROUNDING_OFFSET))
            for lane in range(utterance_count):
                waveforms[lane, (start_frame + frame) * HOP_LENGTH + sample] = coefficients[row_count, lane]
        for row in range(tap_count):
            store(radiated, row * LANES, load_row(radiated, steps_per_frame + row))
