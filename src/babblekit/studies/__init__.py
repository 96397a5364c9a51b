"""One computation for each command, from its settings to a `Result`. `babblekit.runs` writes the result."""

from babblekit.runtime.lazy_import import create_lazy_getattr
from babblekit.studies.registry import STUDIES

__all__ = sorted(STUDIES)
__getattr__ = create_lazy_getattr(__name__, dict.fromkeys(STUDIES, "api"))
