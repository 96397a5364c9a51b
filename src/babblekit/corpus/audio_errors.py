"""The errors that the checks of several audio formats share."""

from babblekit.errors import FileError

COPY_AGAIN_REMEDY = "Copy or export the recording again"


def create_concatenation_error(path: str) -> FileError:
    """Return the error for a file in which a second recording follows the first."""
    cause = "the file is several recordings joined end to end, and only the first can be read"
    return FileError(path, cause, "Use the separate recordings, or convert it with `ffmpeg -i IN OUT.flac`")


def raise_if_truncated(path: str, declared_size: int, actual_size: int, size_per_second: int = 0) -> None:
    """Raise a `FileError` if `actual_size` is less than `declared_size`.

    The message is in seconds if `size_per_second` is given. Otherwise the sizes must be in bytes.
    """
    if declared_size <= actual_size:
        return

    def format_size(size: int) -> str:
        return f"{size / size_per_second:.6g} s" if size_per_second else f"{size:,} bytes"

    mismatch = f"its header promises {format_size(declared_size)} and it holds {format_size(actual_size)}"
    raise FileError(path, f"the file is cut short: {mismatch}", COPY_AGAIN_REMEDY)
