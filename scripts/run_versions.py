"""Runs the quick tier on each version of docs/versions.md that has no results yet."""

import subprocess
from pathlib import Path

from recallcheck.results.reading import read_results
from recallcheck.results.run import Results
from recallcheck.runtime.process import python_module

# Oldest first: the last patch of each minor version that is not refused.
VERSIONS = {
    "pgvector": ["0.5.1", "0.6.2", "0.7.4", "0.8.1"],
    "milvus": ["3.1.1", "3.2.2"],
    "qdrant": ["1.14.3", "1.15.1", "1.16.2", "1.17.1", "1.18.0", "1.19.1", "1.20.1", "1.21.0"],
    "qdrant-edge": ["0.6.1", "0.7.2", "0.8.0", "0.9.0"],
    # 1.0.5 is here for a harm that a later patch mended.
    "chroma": ["1.0.5", "1.0.21", "1.1.1", "1.2.2", "1.3.7", "1.4.1", "1.5.9"],
}


def finished(folder: Path, engine: str, version: str) -> Results | None:
    """None unless both views went through the whole quick tier."""
    if not (path := folder / f"{engine}-{version}" / "results.json").exists():
        return None
    results = read_results(path)
    views = {target.view for target in results.targets if target.error is None}
    is_whole = results.tier == "quick" and not results.deselected and results.signal is None
    return results if is_whole and views == {"native", "normalized"} else None


def run_missing(folder: Path) -> None:
    """Each engine's oldest and newest come first, so that a run that is cut short has the span."""
    listed = [(engine, version) for engine in VERSIONS for version in VERSIONS[engine]]
    listed.sort(key=lambda one: one[1] in VERSIONS[one[0]][1:-1])
    for engine, version in listed:
        if finished(folder, engine, version) is None:
            where = ["--engine", engine, "--engine-version", version, "--runtime", "embedded"]
            out = ["--out", str(folder / f"{engine}-{version}")]
            subprocess.run(python_module("recallcheck", "run", *where, *out))
