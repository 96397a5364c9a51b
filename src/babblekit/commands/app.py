"""The commands. Each imports its study only when it runs, which keeps `--help` fast."""

import contextlib
import inspect
import json
import textwrap
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from babblekit.commands import options
from babblekit.commands.console import exit_with_error, print_text, show_progress
from babblekit.errors import BabblekitError
from babblekit.report.text import format_count
from babblekit.runtime import process
from babblekit.runtime.context import RunContext
from babblekit.settings import CheckSettings, Settings
from babblekit.studies.registry import STUDIES

if TYPE_CHECKING:
    from babblekit.report.pages.check import CorpusSummary
    from babblekit.report.result import Result
    from babblekit.runs.experiment import Experiment

_LINE_WIDTH = 100

app = typer.Typer(
    help="Simulate how infants learn the sounds of speech, from your own recordings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
cache_app = typer.Typer(help="Manage the feature cache.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(cache_app, name="cache")

OutOption = Annotated[
    Path | None, typer.Option(metavar="PATH", help="The run directory. Default: a new one under babblekit-runs.")
]
JobsOption = Annotated[int | None, typer.Option(min=1, metavar="INTEGER", help="The number of cores. Default: all.")]


@contextlib.contextmanager
def _report_errors() -> Iterator[None]:
    """Convert the errors that a user can correct into one message and exit status 2."""
    try:
        yield
    except BabblekitError as error:
        exit_with_error(str(error))
    except MemoryError:
        exit_with_error("Out of memory. Use fewer --jobs, or less speech at a time.")
    except BrokenPipeError:  # Typer exits silently when the output is piped into `head`
        raise
    except OSError as error:
        subject = error.filename or "Writing failed"
        exit_with_error(f"{subject}: {error.strerror}. Check the path, its permissions and the free space.")


def _register_study(settings_class: type[Settings], function: Callable[..., None]) -> None:
    """Add a command whose options are the fields of `settings_class`, and the parameters of `function`.

    `function` receives the validated settings as its first argument.
    """
    extra_parameters = list(inspect.signature(function).parameters.values())[1:]

    @_report_errors()
    def run_command(**arguments: Any) -> None:
        extra_arguments = {parameter.name: arguments.pop(parameter.name) for parameter in extra_parameters}
        function(options.parse_settings(settings_class, arguments), **extra_arguments)

    parameters = options.create_parameters(settings_class)
    parameters += [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in extra_parameters]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    summary = settings_class.__doc__
    epilog = None
    if groups := settings_class.get_groups():
        epilog = f"Hyperparameters ({', '.join(groups)}) are set in a settings file: see `babblekit run --help`."
    app.command(settings_class.study, cls=options.SectionedCommand, help=summary, short_help=summary, epilog=epilog)(
        run_command
    )


def _run_study(settings: Settings, out: OutOption = None, jobs: JobsOption = None) -> None:
    from babblekit import runs

    with show_progress() as progress:
        result, output_directory = runs.run_to_directory(settings, out, jobs=jobs, progress=progress)
    _print_result(result, output_directory)


@process.disable_gc()
def _check_corpus(
    settings: CheckSettings,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    segments: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write every segment to this new file.")
    ] = None,
    jobs: JobsOption = None,
) -> None:
    from babblekit.studies import _check

    with show_progress() as progress:
        corpus, summary = _check.survey_corpus(settings, RunContext(jobs, progress))
    is_usable = summary["ok"] or (settings.skip_bad and len(corpus) > 0)
    if segments and is_usable:
        _check.write_segments(corpus, segments)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        _print_corpus_summary(summary, include_broken=is_usable)
    if not is_usable:
        exit_with_error("\n".join(str(problem) for problem in corpus.broken))


for _study in STUDIES.values():
    _register_study(_study.settings_class, _check_corpus if _study.settings_class is CheckSettings else _run_study)


@app.command(
    "run", cls=options.SectionedCommand, short_help="Run a grid of settings and seeds, or repeat a run from its file."
)
@_report_errors()
def run_experiment(
    file: Annotated[
        str, typer.Argument(help="A TOML file, or the name of a shipped experiment.", show_default=False)
    ] = "",
    corpus: Annotated[Path | None, typer.Option(metavar="PATH", help="The corpus of every cell.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Override a setting (seed=3), a hyperparameter (GROUP.NAME=0.5) or an axis (grid.seed=[1,2]). "
            "Repeatable.",
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Use the small sizes in the file's [quick] table.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Validate and list the cells, and run none.")] = False,
    list_shipped: Annotated[bool, typer.Option("--list", help="List the shipped experiments.")] = False,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.", rich_help_panel=options.ADVANCED_SECTION),
    ] = None,
    out: OutOption = None,
    jobs: JobsOption = None,
) -> None:
    """Run an experiment: any study over a grid of settings and seeds. A run's settings.toml repeats that run."""
    from babblekit import runs
    from babblekit.runs.experiment_file import parse_overrides
    from babblekit.runs.settings_file import read_settings_file

    if list_shipped:
        for name, path in runs.list_shipped_experiments().items():
            _, values = read_settings_file(str(path))
            print_text(f"{name:<24}{values['experiment']['title']}")
        return
    if not file:
        raise BabblekitError("Give an experiment's file, or the name of one that `babblekit run --list` shows.")
    overrides = parse_overrides(assignments or [])
    if corpus:
        overrides["corpus"] = corpus
    experiment = runs.read_experiment(file, quick=quick, overrides=overrides)
    if dry_run:
        _print_cells(experiment)
        return
    with show_progress() as progress:
        result, directory = runs.run_experiment(experiment, out, jobs=jobs, scheduler=scheduler, progress=progress)
    _print_result(result, directory)
    if result.settings is experiment and result.headline["failed"]:
        raise typer.Exit(1)


@cache_app.command("clear")
@_report_errors()
def clear_cache() -> None:
    """Remove all cached features."""
    from babblekit.runtime import cache

    entry_count, byte_count = cache.clear_entries()
    print_text(f"Removed {entry_count:,} entries ({byte_count / 1e6:,.1f} MB) from {cache.get_directory()}")


def _print_result(result: "Result", output_directory: Path) -> None:
    for bullet, lines in (("- ", result.findings), ("! ", result.notes)):
        wrapper = textwrap.TextWrapper(_LINE_WIDTH, bullet, subsequent_indent="  ", break_on_hyphens=False)
        for line in lines:
            print_text(wrapper.fill(line))
    print_text(f"\nReport: {output_directory / 'report.html'}")


def _print_cells(experiment: "Experiment") -> None:
    for cell_id, cell in enumerate(experiment.cells, 1):
        labels = ", ".join(f"{name} = {value}" for name, value in cell.labels.items())
        print_text(f"{cell_id:>5}  {labels or experiment.study}")
    print_text(f"{format_count(len(experiment.cells), 'cell')} of the study {experiment.study}. None was run.")


def _print_corpus_summary(summary: "CorpusSummary", include_broken: bool) -> None:
    from babblekit.report.pages.check import describe_corpus

    print_text("\n".join(describe_corpus(summary)))
    for row in summary["speakers"]:
        print_text(f"  {row['speaker']}: {row['recordings']:,} recordings, {row['seconds'] / 3600:.3f} hours")
    if summary["phones"]:
        # A null character in place of the space keeps each phone on the same line as its count.
        inventory = ", ".join(f"{row['phone']}\0{row['segments']}" for row in summary["phones"])
        print_text(textwrap.fill(f"Phones and their segments: {inventory}", _LINE_WIDTH).replace("\0", " "))
    for kind, rows in groupby(summary["problems"], lambda row: row["kind"]):
        if include_broken or kind != "broken":
            print_text(f"\n{kind.capitalize()}:")
            for row in rows:
                print_text(f"  {row['file']}: {'. '.join(filter(None, (row['cause'], row['remedy'])))}.")
