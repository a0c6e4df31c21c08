"""`recallcheck report`: several runs as one report, with the worst of their exit statuses."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from recallcheck.cli.options import REPORT
from recallcheck.model.errors import InvalidInput


def report(
    directories: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", help="The --out of each run. One with no results.json is missing."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the merged report goes.")
    ] = REPORT,
) -> None:
    """Merge the results of several runs into one report."""
    from recallcheck.report.files import FILES, PAGE, RESULTS, write_reports
    from recallcheck.report.terminal import new_console, print_report, printable
    from recallcheck.results.merging import merge
    from recallcheck.results.reading import read_results
    from recallcheck.runner.out import RUN_FILES, writing_to

    try:
        inputs: dict[str, tuple[Path, Path]] = {}  # by real path, so that none counts twice
        for given in directories:
            path = given if given.is_file() else given / RESULTS
            inputs.setdefault(os.path.realpath(path), (given, path))
        for given, path in inputs.values():
            if _would_overwrite(out, path, FILES):
                raise InvalidInput(
                    f"--out {out} would overwrite the input {given}; give a folder of its own"
                )
        found = {
            str(given): read_results(p) if p.exists() else None for given, p in inputs.values()
        }
    except OSError as error:
        raise InvalidInput(f"{error.filename} cannot be read: {error.strerror}") from None
    results = merge(found)
    with writing_to(out, RUN_FILES):
        write_reports(results, out)
    console = new_console()
    print_report(console, results)
    console.print(f"Report: {printable(str(out / PAGE))}", soft_wrap=True)
    raise typer.Exit(results.exit_status())


def _would_overwrite(out: Path, results: Path, names: Sequence[str]) -> bool:
    """Through links too, and on a file system that ignores case."""
    folder = results.parent
    if results.name not in names:  # a renamed file, whose neighbours are not its run's
        return any(_same(out / name, results) for name in names)
    return _same(out, folder) or any(_same(out / name, folder / name) for name in names)


def _same(a: Path, b: Path) -> bool:
    if a.exists() and b.exists():
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)
