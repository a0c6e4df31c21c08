"""The folder of `--out`: one command at a time writes there, and only over what we wrote."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recallcheck.model.errors import InvalidInput

# Each name or pattern in the folder, with how every release has begun such a file.
Files = Mapping[str, str]

_JSON = r'\{\s*"format": \d+,\s*'
_PAGE = r"\s*<!doctype html>.*?<title>recallcheck: "
_HEAD_BYTES = 1 << 17  # a page's heading comes after its style sheet

RUN_FILES: Files = {
    "results.json": _JSON + r'"seed": [^,]+,\s*"tier": ',
    "summary.md": "## [❌✅] recallcheck: ",
    "report.html": _PAGE + ".*<b>recallcheck</b>",
}
COMPARISON_FILES: Files = {
    "compare.json": _JSON + r'"verdict": "[a-z-]+",\s*"reason": ',
    "report.html": _PAGE + ".*<b>recallcheck compare</b>",
}
CALIBRATION_FILES: Files = {
    "calibration.json": _JSON + r'"model": .*?"probe_set": ',
    "calibration.html": _PAGE,
}
CANDIDATE_FILES: Files = {"baselines/*.json": _JSON + r'"product": .*?"version": .*?"checks": '}


@contextmanager
def claimed(out: Path, files: Files, inputs: Sequence[Path] = ()) -> Iterator[None]:
    """Keep other commands out, and leave nothing that could be taken for this one's result."""
    with ExitStack() as stack:
        with writing_to(out):
            for folder in reversed([out, *out.parents]):
                if not folder.exists():
                    folder.mkdir(exist_ok=True)
                    stack.callback(_remove_if_empty, folder)
            stack.enter_context(_locked(out))
        clear(out, files, inputs)
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The lock is on the folder itself, which may be the user's, so that no file is left in it."""
    if sys.platform == "win32":  # where only `report` runs
        yield
        return
    import fcntl

    with ExitStack() as stack:
        folder = os.open(out, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, folder)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(
                f"--out {out} is in use by another recallcheck; give each a folder of its own"
            ) from None
        except OSError:
            pass  # a file system that has no locks
        else:
            stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # a fork may outlive us
        yield


def clear(out: Path, files: Files, inputs: Sequence[Path] = ()) -> None:
    """Remove those that we wrote. If one of them is an input, touch nothing."""
    with writing_to(out):
        ours = [path for path, start in _present(out, files) if _is_ours(path, start)]
        if input_among(ours, inputs) is None:
            for path in ours:
                path.unlink(missing_ok=True)


def check_writable(out: Path, files: Files) -> None:
    """Raises InvalidInput if they cannot be written, or if anyone else's file is in their way."""
    with writing_to(out):
        for folder in {(out / name).parent for name in files}:
            nearest = next(one for one in (folder, *folder.absolute().parents) if one.exists())
            if nearest != out and nearest.is_relative_to(out) and not nearest.is_dir():
                raise _in_the_way(nearest)
            tempfile.TemporaryFile(dir=nearest).close()
        for path, start in _present(out, files):
            if not _is_ours(path, start):
                raise _in_the_way(path)


def _in_the_way(path: Path) -> InvalidInput:
    return InvalidInput(
        f"{path} is in the way, and this command did not write it; move it, or give another --out"
    )


def _present(out: Path, files: Files) -> Iterator[tuple[Path, str]]:
    for name, start in files.items():
        paths = sorted(out.glob(name)) if "*" in name else [out / name]
        yield from ((path, start) for path in paths if os.path.lexists(path))


def _is_ours(path: Path, start: str) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with suppress(PermissionError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode(errors="replace")
        return re.match(start, head, re.DOTALL) is not None
    return False


@contextmanager
def writing_to(out: Path, files: Files | None = None) -> Iterator[None]:
    """`files` are checked again, since someone else's may have come during the work."""
    if files is not None:
        check_writable(out, files)
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"--out {out} cannot be written: {error.strerror}") from None


def sparing(out: Path, command: str, *flags: str) -> str:
    """The command, with a folder of its own, so that it leaves the report that is being read."""
    return f"{command} {shlex.join([*flags, '--out', str(out / 'again')])}"


def input_among(outputs: Sequence[Path], inputs: Sequence[Path]) -> Path | None:
    """Through links too, and on a file system that ignores case."""
    for output in outputs:
        for given in inputs:
            with suppress(OSError, ValueError):
                if output.samefile(given):
                    return output
    return None
