"""`recallcheck calibrate`: which threshold a model needs, measured on reworded questions."""

import json
import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from recallcheck.cli.options import RESULTS, OutOption
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runner.out import CALIBRATION_FILES, check_writable, input_among, writing_to

_RECORD, _PAGE = CALIBRATION_FILES


def calibrate(
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A name on the Hugging Face Hub, or a folder.")
    ] = "Xenova/all-MiniLM-L6-v2",
    probes: Annotated[
        str, typer.Option(metavar="FILE", help="A probe set, or the shipped en or zh.")
    ] = "en",
    top_k: Annotated[
        int, typer.Option(metavar="N", min=1, help="The hits that a search returns.")
    ] = 3,
    max_false_recall: Annotated[
        float | None,
        typer.Option(metavar="RATE", min=0, max=1, help="Choose among thresholds within this."),
    ] = None,
    noise: Annotated[
        float, typer.Option(metavar="X", help="For the stability check, in each component.")
    ] = 1e-6,
    out: OutOption = RESULTS,
) -> None:
    """Measure recall and false recall at each threshold, and recommend one."""
    from recallcheck.calibration.page import render_calibration
    from recallcheck.calibration.probe_set import EmbeddedSet, ProbeSet
    from recallcheck.calibration.result import record_of
    from recallcheck.calibration.threshold import held_out_half
    from recallcheck.calibration.words import print_calibration
    from recallcheck.model.pretrained import ModelEmbedder
    from recallcheck.report.terminal import new_console, printable
    from recallcheck.results.run import write_whole

    # All that can be refused without the model is, before its download.
    if not 0 < noise < math.inf:
        raise InvalidInput("--noise must be above 0 and finite")
    probe_set = ProbeSet.load(probes)
    held_out_half(probe_set.probes)
    if input_among([out / _RECORD, out / _PAGE], [Path(probes)]):
        raise InvalidInput(f"--out {out} would overwrite the probe set; give another folder")
    check_writable(out, CALIBRATION_FILES)
    try:
        embedded = EmbeddedSet(ModelEmbedder(model), probe_set)
    except EngineUnavailable as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(3) from None

    record = record_of(embedded, model, probes, top_k, max_false_recall, noise)
    console = new_console()
    print_calibration(console, record)
    with writing_to(out, CALIBRATION_FILES):
        out.mkdir(parents=True, exist_ok=True)
        write_whole(out / _RECORD, json.dumps(record, indent=1) + "\n")
        write_whole(out / _PAGE, render_calibration(record))
    console.print(f"Report: {printable(str(out / _PAGE))}", soft_wrap=True)
    raise typer.Exit(1 if record["threshold"] is None else 0)
