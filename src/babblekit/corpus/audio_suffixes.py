"""The file extensions of audio. They select the files of a corpus; the content determines how a file is decoded."""

AUDIO_SUFFIXES = (
    ".wav", ".wave", ".flac", ".sph", ".nist", ".aiff", ".aif", ".aifc", ".ogg", ".oga", ".opus", ".mp3",
    ".w64", ".rf64", ".bwf", ".caf", ".m4a", ".m4b", ".aac", ".mka", ".weba", ".wma", ".amr", ".awb", ".3ga",
    ".mp4", ".m4v", ".mov", ".webm", ".mkv", ".3gp", ".3gpp", ".3g2", ".avi", ".wmv", ".mts", ".m2ts", ".mpg", ".mpeg",
)  # fmt: skip
"""In order of preference, for a recording that exists in several formats. Video comes last."""
UNSUPPORTED_AUDIO_SUFFIXES = frozenset({".wv1", ".wv2", ".shn", ".wv", ".ape", ".dss", ".ds2", ".dvf", ".msv"})
