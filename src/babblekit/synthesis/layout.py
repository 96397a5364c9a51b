"""Row indices of the coefficient table, which `Tube` builds and the two synthesis kernels read.

The table has one column for each pose. `HEADER_ROW_COUNT` rows for the source, the velar junction and the open ends
come first. `ROWS_PER_SECTION` rows follow for each section: glottis to lips, then velopharyngeal port to nostrils.
"""

# The glottal source.
PHASE_INCREMENT = 0  # f0 in cycles per sample
INVERSE_OPEN_QUOTIENT = 1
VOICING_AMPLITUDE = 2
TILT_POLE = 3  # of the two low-pass filters that set the spectral tilt
ASPIRATION_AMPLITUDE = 4
PHONATION = 5  # also the depth to which the glottal pulse modulates the noise
GLOTTAL_REFLECTION = 6

# The weight of each branch in the three-way junction at the velum.
PHARYNGEAL_WEIGHT = 7
ORAL_WEIGHT = 8
NASAL_WEIGHT = 9

# The first row of each open end.
LIPS = 10
NOSTRILS = 14
HEADER_ROW_COUNT = 18

# Offsets within an open end. Its reflection filter is y[t] = B0 x[t] + B1 x[t - 1] + FEEDBACK y[t - 1].
END_B0 = 0
END_B1 = 1
END_FEEDBACK = 2
END_WIDTH = 3  # converts a wave to volume velocity
ROWS_PER_END = 4

# Offsets within a section. All but the first describe the junction at its upstream (glottal) side.
ROUND_TRIP_GAIN = 0
TRANSMISSION = 1
REFLECTION = 2
FORWARD_FRICATION = 3
BACKWARD_FRICATION = 4
ROWS_PER_SECTION = 5
