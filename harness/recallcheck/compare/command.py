"""`recallcheck compare`, from the files to the exit status."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from recallcheck.compare.comparing import Options, compare
from recallcheck.compare.export import Sources, read_export
from recallcheck.compare.page import render_comparison
from recallcheck.compare.replay import CouldNotRun
from recallcheck.compare.specs import Spec
from recallcheck.compare.words import comparison_lines
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.report.terminal import printable
from recallcheck.results.run import NOT_RUN, write_whole
from recallcheck.runner.out import COMPARISON_FILES, check_writable, input_among, writing_to
from recallcheck.runner.supervision import interrupted, stop_signals
from recallcheck.runtime.process import bypass_proxy
from recallcheck.runtime.signals import uninterrupted

_T = TypeVar("_T")

_DATA, _PAGE = COMPARISON_FILES
_LOG_SECONDS = 10


def run_comparison(sources: Sources, specs: Sequence[Spec], options: Options, out: Path) -> int:
    if path := input_among([out / _DATA, out / _PAGE], [sources.memories, sources.queries]):
        raise InvalidInput(f"--out would overwrite the input {path}")
    check_writable(out, COMPARISON_FILES)
    bypass_proxy()
    with stop_signals() as received:
        try:
            with _Bars() as bars:
                export = read_export(sources, bars)
                comparison = compare(export, specs, options, bars)
        except (CouldNotRun, EngineUnavailable) as error:
            print(f"error: {printable(str(error))}", file=sys.stderr)
            return 128 + received[0] if received else NOT_RUN
        except InvalidInput as error:
            raise InvalidInput(printable(str(error))) from None
        except KeyboardInterrupt:
            return interrupted(received)
    _say("\n".join(comparison_lines(comparison)))
    with writing_to(out, COMPARISON_FILES), uninterrupted():
        out.mkdir(parents=True, exist_ok=True)
        write_whole(out / _DATA, comparison.to_json())
        write_whole(out / _PAGE, render_comparison(comparison))
    _say(printable(f"\nWrote {out / _PAGE} and {out / _DATA}"))
    return comparison.status


def _say(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


class _Bars:
    """Progress on standard error. A log, which cannot redraw, gets a line now and then."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )

    def __enter__(self) -> "_Bars":
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def __call__(self, items: Iterable[_T], label: str, total: int | None) -> Iterator[_T]:
        task = self._progress.add_task(printable(label), total=total)
        logged = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            self._progress.advance(task)
            if self._progress.disable and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                print(
                    f"{printable(label)}: {done:,}{f' of {total:,}' if total else ''}",
                    file=sys.stderr,
                )
        self._progress.remove_task(task)
