"""The month-by-month loop: train the ear, practise, and measure the infant, with a checkpoint for each month."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from babblekit.infant.exposure import MonthlyEarTrainer, MonthlyExposure
from babblekit.infant.infant import Infant
from babblekit.runtime.context import RunContext
from babblekit.settings import GrowSettings
from babblekit.studies._grow import measurements
from babblekit.studies._grow.evaluation import EvaluationSet
from babblekit.studies._grow.measurements import Row, RowsByTable


@dataclass
class Development:
    """The infant at the end of each month, and the rows of the monthly tables."""

    infants: list[Infant] = field(default_factory=list)
    rows: RowsByTable = field(default_factory=dict)

    def add_rows(self, month: int, rows_by_table: Mapping[str, Sequence[Row]]) -> None:
        """Append rows to their tables, with `month` as the first column."""
        for table, rows in rows_by_table.items():
            self.rows.setdefault(table, []).extend({"month": month} | row for row in rows)


def simulate_development(
    infant: Infant,
    ear_trainer: MonthlyEarTrainer,
    evaluation_sets: Sequence[EvaluationSet],
    settings: GrowSettings,
    context: RunContext,
) -> Development:
    """Train `infant` from birth for `settings.months`, and measure it after each month.

    The ear's training does not depend on the motor system. While the infant practises a month, a second thread
    therefore measures the previous month and trains the ear of the next.
    """
    development = Development()

    def measure_last_month() -> RowsByTable:
        if not development.infants:
            return {}
        last_infant = development.infants[-1]
        compute = functools.partial(measurements.measure_month, last_infant, settings.vocalisations, evaluation_sets)
        return context.checkpoints.load_or_compute(f"rows {last_infant.months}", compute)

    def measure_and_train_ear(next_month_index: int) -> tuple[RowsByTable, MonthlyExposure | None]:
        rows = measure_last_month()
        return rows, ear_trainer.train_month(next_month_index) if next_month_index < settings.months else None

    context.progress(f"Month 1 of {settings.months}", 0, settings.months)
    exposure = ear_trainer.train_month(0)
    if not settings.deaf:
        development.add_rows(0, {"abx": measurements.measure_abx(exposure.ear.copy_untrained(), evaluation_sets)})
        development.rows["abx_baseline"] = measurements.measure_abx(None, evaluation_sets)
    for month_index in range(settings.months):
        context.progress(f"Month {month_index + 1} of {settings.months}", month_index, settings.months)
        practise = functools.partial(_practise_month, infant, exposure)
        tasks: list[Callable[[], Any]] = [
            functools.partial(context.checkpoints.load_or_compute, f"month {month_index}", practise),
            functools.partial(measure_and_train_ear, month_index + 1),
        ]
        checkpoint, (previous_rows, exposure) = context.map_items(lambda task: task(), tasks)
        # Each month continues from the serialised infant, so that a resumed run equals an uninterrupted one. It is
        # loaded twice, because one copy practises while the other is measured.
        read_file = checkpoint["files"].__getitem__
        development.infants.append(Infant.from_files(read_file))
        infant = Infant.from_files(read_file)
        development.add_rows(month_index, previous_rows)
        development.add_rows(month_index + 1, {"practice": checkpoint["practice"]})
    development.add_rows(settings.months, measurements.measure_month(infant, settings.vocalisations, evaluation_sets))
    return development


def _practise_month(infant: Infant, exposure: MonthlyExposure) -> dict[str, Any]:
    """Let `infant` practise with the month's ear, and return the checkpoint: its practice rows and its files."""
    infant.ear = exposure.ear
    practice_rows = infant.live_month(exposure.utterances_by_module)
    return {"practice": practice_rows, "files": infant.serialise()}
