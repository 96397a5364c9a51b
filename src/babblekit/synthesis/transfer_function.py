"""Frequency-domain synthesis: the power spectrum of each pose held still, from the waveguide's coefficient table.

In the kernels each SIMD lane is one pose, and `coefficients` holds their columns of the table, shape (n_rows, LANES).
A complex number is a pair of vectors (real, imaginary), `delay` is the one-sample delay exp(-iω), and `waves` is a
pair of complex amplitudes (forward, backward). The solution is traced upstream, from the open ends to the glottis.
"""

from typing import Any

import numpy as np

from babblekit.features.dsp import SAMPLE_RATE, space_on_mel_scale
from babblekit.runtime import simd
from babblekit.runtime.simd import LANES, kernel, load, load_row, multiply_add, splat, store
from babblekit.synthesis import layout
from babblekit.synthesis.articulation import SECTION_COUNT
from babblekit.synthesis.tube import ASPIRATION_POLE, EXTRA_NASAL_SECTION_COUNT, FRICATION_POLE, Tube

FREQUENCY_GRID = space_on_mel_scale(40, SAMPLE_RATE / 2, 112)
"""The frequencies in Hz at which `compute_static_spectra` evaluates a spectrum."""

_VOICING = 0
_NOISE = 1


def compute_static_spectra(tube: Tube, poses: np.ndarray) -> np.ndarray:
    """Compute the power spectral density that each pose would produce if it were held.

    Args:
        tube: The speaker's acoustic model.
        poses: Shape (..., n_controls). Unlike elsewhere in this package, the controls are on the last axis.

    Returns:
        Power per Hz at `FREQUENCY_GRID`, shape (2, ..., n_frequencies). The first row is the voiced source, with each
        harmonic's power spread over the gap to the next. The second is aspiration and frication noise.
    """
    flat_poses = np.ascontiguousarray(poses.reshape(-1, poses.shape[-1]).T)
    pose_count = flat_poses.shape[1]
    widths = tube.tract.compute_widths(flat_poses)
    table = tube.build_coefficient_table(flat_poses, widths, tube.compute_oral_pressure(flat_poses, widths))

    angles = 2 * np.pi * FREQUENCY_GRID / tube.internal_rate
    spectra = np.empty((2, pose_count + LANES, len(FREQUENCY_GRID)), np.float32)
    _fill_spectra(
        table,
        tube.tract.velum_section,
        angles.astype(np.float32),
        np.array([np.cos(angles), -np.sin(angles)], np.float32),
        np.float32(2 / tube.internal_rate),
        simd.allocate_aligned_zeros((len(table), LANES), np.float32),
        np.empty((2, LANES), np.float32),
        spectra,
    )
    return spectra[:, :pose_count].reshape(2, *poses.shape[:-1], len(FREQUENCY_GRID))


@simd.inlined
def _splat_float(value: float) -> Any:
    return splat(np.float32(value))


@simd.inlined
def _multiply_complex(a: Any, b: Any) -> Any:
    a_real, a_imaginary = a
    b_real, b_imaginary = b
    return a_real * b_real - a_imaginary * b_imaginary, multiply_add(a_real, b_imaginary, a_imaginary * b_real)


@simd.inlined
def _square_magnitude(a: Any) -> Any:
    real, imaginary = a
    return multiply_add(real, real, imaginary * imaginary)


@simd.inlined
def _divide_complex(a: Any, b: Any) -> Any:
    b_real, b_imaginary = b
    conjugate = (b_real, _splat_float(0) - b_imaginary)
    return _scale_complex(_splat_float(1) / _square_magnitude(b), _multiply_complex(a, conjugate))


@simd.inlined
def _scale_complex(factor: Any, a: Any) -> Any:
    real, imaginary = a
    return factor * real, factor * imaginary


@simd.inlined
def _scale_and_add(factor: Any, a: Any, b: Any) -> Any:
    """Return `factor * a + b` for a real `factor` and complex `a` and `b`."""
    a_real, a_imaginary = a
    b_real, b_imaginary = b
    return multiply_add(factor, a_real, b_real), multiply_add(factor, a_imaginary, b_imaginary)


@simd.inlined
def _subtract_real(a: Any, value: Any) -> Any:
    real, imaginary = a
    return real - value, imaginary


@simd.inlined
def _compute_low_pass_power(pole: Any, cosine: Any) -> Any:
    """Return the power gain of a one-pole low-pass filter at the frequency ω for which `cosine` is cos ω."""
    gain = _splat_float(1) - pole
    return gain * gain / multiply_add(_splat_float(2) * pole, _splat_float(1) - cosine, gain * gain)


@simd.inlined
def _compute_pulse_power(open_angle: Any) -> Any:
    """Approximate the power spectrum of the glottal pulse, where `open_angle` is ω times the open phase's duration.

    The rational function is a smooth fit that is exact at zero and in the limit of high frequencies.
    """
    squared = open_angle * open_angle
    denominator = squared * (squared * squared + _splat_float(150)) + _splat_float(4320)
    return _splat_float(45.56) * (squared + _splat_float(30)) / denominator


@simd.inlined
def _solve_open_end(coefficients: np.ndarray, end_row: int, delay: Any) -> Any:
    """Return the reflected wave and the radiated flow for a unit forward wave at an open end."""
    zero = _splat_float(0)
    one = _splat_float(1)
    b0 = load_row(coefficients, end_row + layout.END_B0)
    b1 = load_row(coefficients, end_row + layout.END_B1)
    feedback = load_row(coefficients, end_row + layout.END_FEEDBACK)
    numerator = _scale_and_add(b1, delay, (b0, zero))
    denominator = _scale_and_add(zero - feedback, delay, (one, zero))
    reflected = _divide_complex(numerator, denominator)
    real, imaginary = reflected
    return reflected, _scale_complex(load_row(coefficients, end_row + layout.END_WIDTH), (one - real, zero - imaginary))


@simd.inlined
def _trace_section(coefficients: np.ndarray, section: int, waves: Any, delay: Any) -> Any:
    """Trace `waves` from the downstream side of `section` to its upstream side."""
    forward, backward = waves
    gain = load_row(coefficients, layout.HEADER_ROW_COUNT + section * layout.ROWS_PER_SECTION + layout.ROUND_TRIP_GAIN)
    return forward, _multiply_complex(backward, _scale_complex(gain, delay))


@simd.inlined
def _trace_section_and_junction(
    coefficients: np.ndarray, section: int, waves: Any, delay: Any, has_frication: bool
) -> Any:
    """Trace `waves` from the downstream side of `section` to the downstream side of the section before it."""
    first_row = layout.HEADER_ROW_COUNT + section * layout.ROWS_PER_SECTION
    inverse_transmission = load_row(coefficients, first_row + layout.TRANSMISSION)  # inverted by `_fill_spectra`
    reflection = load_row(coefficients, first_row + layout.REFLECTION)
    forward, backward = _trace_section(coefficients, section, waves, delay)
    if has_frication:
        forward = _subtract_real(forward, load_row(coefficients, first_row + layout.FORWARD_FRICATION))
    upstream_forward = _scale_complex(inverse_transmission, _scale_and_add(reflection, backward, forward))
    upstream_backward = _scale_complex(inverse_transmission, _scale_and_add(reflection, forward, backward))
    if has_frication:
        backward_noise = load_row(coefficients, first_row + layout.BACKWARD_FRICATION)
        upstream_backward = _subtract_real(upstream_backward, backward_noise)
    return upstream_forward, upstream_backward


@simd.inlined
def _trace_velar_junction(coefficients: np.ndarray, oral_waves: Any, nasal_waves: Any) -> Any:
    """Solve the three-way junction, given the oral waves and the nasal waves up to an unknown factor.

    Returns:
        The waves in the pharynx, and that factor.
    """
    one = _splat_float(1)
    minus_one = _splat_float(-1)
    pharyngeal_weight = load_row(coefficients, layout.PHARYNGEAL_WEIGHT)
    oral_weight = load_row(coefficients, layout.ORAL_WEIGHT)
    nasal_weight = load_row(coefficients, layout.NASAL_WEIGHT)
    oral_forward, oral_backward = oral_waves
    nasal_forward, nasal_backward = nasal_waves

    pressure = _scale_complex(one / oral_weight, _scale_and_add(one, oral_forward, oral_backward))
    nasal_factor = _divide_complex(
        _scale_complex(nasal_weight, pressure), _scale_and_add(one, nasal_forward, nasal_backward)
    )
    nasal_input = _scale_complex(nasal_weight, _multiply_complex(nasal_factor, nasal_backward))
    downstream_input = _scale_and_add(oral_weight, oral_backward, nasal_input)
    forward = _scale_complex(one / pharyngeal_weight, _scale_and_add(minus_one, downstream_input, pressure))
    backward = _scale_and_add(minus_one, forward, _scale_complex(pharyngeal_weight, pressure))
    return (forward, backward), nasal_factor


@simd.inlined
def _solve_glottal_source(coefficients: np.ndarray, waves: Any, delay: Any) -> Any:
    """Return the glottal source that sustains `waves` at the downstream side of the first section."""
    forward, backward = _trace_section(coefficients, 0, waves, delay)
    return _scale_and_add(_splat_float(-1) * load_row(coefficients, layout.GLOTTAL_REFLECTION), backward, forward)


@simd.inlined
def _compute_transfer_powers(coefficients: np.ndarray, velum_section: int, delay: Any) -> Any:
    """Return the power of the radiated flow for a unit glottal source, and for the frication sources.

    Two solutions are traced from the lips. The homogeneous one has a unit wave at the lips and no frication. The
    particular one has frication and no wave at the lips. The combination of the two that needs no glottal source is
    the response to frication alone.
    """
    zero = _splat_float(0)
    one = _splat_float(1)
    nostril_section = (len(coefficients) - layout.HEADER_ROW_COUNT) // layout.ROWS_PER_SECTION - 1
    nostril_reflection, nostril_flow = _solve_open_end(coefficients, layout.NOSTRILS, delay)
    lip_reflection, lip_flow = _solve_open_end(coefficients, layout.LIPS, delay)
    nasal = ((one, zero), nostril_reflection)
    homogeneous = ((one, zero), lip_reflection)
    particular = ((zero, zero), (zero, zero))

    for section in range(nostril_section, nostril_section - EXTRA_NASAL_SECTION_COUNT, -1):
        nasal = _trace_section_and_junction(coefficients, section, nasal, delay, False)
    # One loop advances three independent recurrences, which hides their latency.
    for section in range(SECTION_COUNT - 1, velum_section, -1):
        nasal = _trace_section_and_junction(coefficients, section + SECTION_COUNT - velum_section, nasal, delay, False)
        homogeneous = _trace_section_and_junction(coefficients, section, homogeneous, delay, False)
        particular = _trace_section_and_junction(coefficients, section, particular, delay, True)

    nasal = _trace_section(coefficients, SECTION_COUNT, nasal, delay)
    nostril_flow = _multiply_complex(nostril_flow, delay)
    homogeneous = _trace_section(coefficients, velum_section, homogeneous, delay)
    homogeneous, homogeneous_nasal_factor = _trace_velar_junction(coefficients, homogeneous, nasal)
    particular = _trace_section(coefficients, velum_section, particular, delay)
    particular, particular_nasal_factor = _trace_velar_junction(coefficients, particular, nasal)
    for section in range(velum_section - 1, 0, -1):
        homogeneous = _trace_section_and_junction(coefficients, section, homogeneous, delay, False)
        particular = _trace_section_and_junction(coefficients, section, particular, delay, True)

    homogeneous_flow = _scale_and_add(one, lip_flow, _multiply_complex(homogeneous_nasal_factor, nostril_flow))
    glottal_transfer = _divide_complex(homogeneous_flow, _solve_glottal_source(coefficients, homogeneous, delay))
    glottal_flow = _multiply_complex(_solve_glottal_source(coefficients, particular, delay), glottal_transfer)
    particular_flow = _multiply_complex(particular_nasal_factor, nostril_flow)
    frication_flow = _scale_and_add(_splat_float(-1), glottal_flow, particular_flow)
    return _square_magnitude(glottal_transfer), _square_magnitude(frication_flow)


@kernel
def _fill_spectra(
    table: np.ndarray,
    velum_section: int,
    angles: np.ndarray,
    delays: np.ndarray,
    density_scale: np.float32,
    coefficients: np.ndarray,
    lane_buffer: np.ndarray,
    spectra: np.ndarray,
) -> None:
    """Multiply the source spectra by the tract's transfer functions and the radiation characteristic.

    Args:
        table: From `Tube.build_coefficient_table`.
        velum_section: The index of the first oral section.
        angles: The frequencies ω in radians per sample, shape (n_frequencies,).
        delays: The real and imaginary parts of exp(-iω), shape (2, n_frequencies).
        density_scale: Converts power per sample to one-sided power per Hz.
        coefficients: A buffer of shape (n_rows, LANES).
        lane_buffer: A buffer of shape (2, LANES), which unpacks vectors into lanes.
        spectra: The output, shape (2, n_poses + LANES, n_frequencies).
    """
    one = _splat_float(1)
    first_junction_row = layout.HEADER_ROW_COUNT + layout.ROWS_PER_SECTION + layout.TRANSMISSION
    for first_pose in range(0, table.shape[1] - LANES, LANES):
        for row in range(len(table)):
            store(coefficients, row * LANES, load(table, row * table.shape[1] + first_pose))
        for row in range(first_junction_row, len(table), layout.ROWS_PER_SECTION):
            store(coefficients, row * LANES, one / load_row(coefficients, row))
        phase_increment = load_row(coefficients, layout.PHASE_INCREMENT)
        open_samples = one / (phase_increment * load_row(coefficients, layout.INVERSE_OPEN_QUOTIENT))
        pulse_scale = load_row(coefficients, layout.VOICING_AMPLITUDE) * open_samples

        for index in range(len(angles)):
            cosine = splat(delays[0, index])
            delay = (cosine, splat(delays[1, index]))
            glottal_gain, frication_gain = _compute_transfer_powers(coefficients, velum_section, delay)

            # The amplitude gain of the two tilt filters equals the power gain of one.
            tilted_scale = pulse_scale * _compute_low_pass_power(load_row(coefficients, layout.TILT_POLE), cosine)
            pulse_power = _compute_pulse_power(splat(angles[index]) * open_samples)
            voicing = load_row(coefficients, layout.PHASE_INCREMENT) * tilted_scale * tilted_scale * pulse_power
            amplitude = load_row(coefficients, layout.ASPIRATION_AMPLITUDE)
            aspiration = amplitude * amplitude * _compute_low_pass_power(_splat_float(ASPIRATION_POLE), cosine)
            frication = frication_gain * _compute_low_pass_power(_splat_float(FRICATION_POLE), cosine)
            radiation = splat(density_scale) * _splat_float(2) * (one - cosine)

            store(lane_buffer, _VOICING * LANES, radiation * voicing * glottal_gain)
            store(lane_buffer, _NOISE * LANES, radiation * (aspiration * glottal_gain + frication))
            for lane in range(LANES):
                spectra[_VOICING, first_pose + lane, index] = lane_buffer[_VOICING, lane]
                spectra[_NOISE, first_pose + lane, index] = lane_buffer[_NOISE, lane]
