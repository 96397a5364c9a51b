"""Limits on input. Each is checked before the work whose cost it bounds."""

MAX_FILES = 1_000_000
"""The number of files and directories in one corpus."""
MAX_HOURS = 48
"""The duration of one recording."""
MAX_TEXT_BYTES = 500_000_000
"""The size of one label file or table."""
MIN_RATE_HZ = 1_000
MAX_RATE_HZ = 768_000

MAX_OVERRUN_SECONDS = 0.05
"""How far labels may extend past either end of the audio. A larger tolerance would hide a wrong time unit."""
MAX_TURN_OVERRUN_SECONDS = 10
"""How far turns may extend past the audio, since diarisers pad their last window."""
MAX_TURN_OVERRUN_FRACTION = 0.5
"""The same limit as a fraction of the audio's duration. The smaller of the two applies."""
MAX_OVERLAP_SECONDS = 0.0101
"""How far two phones of one speaker may overlap. Rounding times to two decimals can cause this much."""
