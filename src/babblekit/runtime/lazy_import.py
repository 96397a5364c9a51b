"""Public names that are imported on first use, so that `babblekit --help` loads no numerical library."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def create_lazy_getattr(package: str, module_names: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` for `package`.

    Args:
        package: The name of the package that exports the names.
        module_names: The submodule that defines each name. An exported submodule maps to itself.
    """

    def import_name(name: str) -> Any:
        if name not in module_names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{module_names[name]}")
        is_submodule = module_names[name].endswith(name) and not hasattr(module, name)
        return module if is_submodule else getattr(module, name)

    return import_name
