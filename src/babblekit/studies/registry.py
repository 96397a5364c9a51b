"""The table of studies: each command's settings class, and the function that computes its result."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from babblekit import settings

if TYPE_CHECKING:
    from babblekit.report.result import Result
    from babblekit.runtime.context import RunContext


class Study(NamedTuple):
    """One command.

    Attributes:
        settings_class: Defines the command's options, its keywords in Python and its TOML keys.
        function_path: Its function under `babblekit.studies`, which is imported on first use to keep `--help` fast.
    """

    settings_class: type[settings.Settings]
    function_path: str

    def compute_result(self, study_settings: settings.Settings, context: RunContext, **objects: Any) -> Result:
        """Run the study. `objects` are inputs that settings can't hold, such as the user's own representations."""
        return pkgutil.resolve_name(f"babblekit.studies.{self.function_path}")(study_settings, context, **objects)


STUDIES = {
    study.settings_class.study: study
    for study in (
        Study(settings.DemoSettings, "_demo:run_demo"),
        Study(settings.CheckSettings, "_check:run_check"),
        Study(settings.AlignSettings, "_align:run_align"),
        Study(settings.PhonesSettings, "_phones.study:run_phones"),
        Study(settings.ListenSettings, "_listen.study:run_listen"),
        Study(settings.AbxSettings, "_abx:run_abx"),
        Study(settings.ImitateSettings, "_imitate:run_imitate"),
        Study(settings.ClassifySettings, "_classify:run_classify"),
        Study(settings.GrowSettings, "_grow.study:run_grow"),
        Study(settings.CompareSettings, "_compare.study:run_compare"),
        Study(settings.EmbedSettings, "_embed:run_embed"),
        Study(settings.SearchSettings, "_search:run_search"),
    )
}


def run_study(name: str, values: Mapping[str, Any], context: RunContext, **objects: Any) -> Result:
    """Validate `values` as the settings of the study `name`, and compute its result."""
    study = STUDIES[name]
    return study.compute_result(study.settings_class.from_user_values(values), context, **objects)
