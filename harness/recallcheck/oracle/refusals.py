"""Tells an error that was raised on purpose from a slip, which is a crash whatever its class."""

import dis
import re
import sys
import traceback
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from recallcheck.hosting.command import ErrorResponse
from recallcheck.model.errors import EngineRefused
from recallcheck.oracle.awkward import PLAIN_TEXT
from recallcheck.oracle.repeats import repeats_anothers_text
from recallcheck.oracle.steps import WRITES, Step, seen
from recallcheck.results.evidence import Anomaly, Evidence, brief

if TYPE_CHECKING:
    from recallcheck.oracle.scene import Scene

_OURS = str(Path(__file__).parents[1])

# Libraries raise these to refuse an argument, from compiled code too.
_VALIDATORS = ("FilterError", "ArgumentError", "DuplicateIDError", "ValidationError")
# A parser that chokes on a user's text was given that text as code.
_OF_A_PARSER = re.compile(
    r"syntax ?error|pars(e|er|ing) ?error|sql pars|(cannot|failed to|could not|unable to) parse"
    r"|error (while )?parsing|tokeni[sz]|unterminated|unexpected (token|end|eof)"
    r"|unrecognized token",
    re.IGNORECASE,
)
_RAISE = dis.opmap["RAISE_VARARGS"]


def anomaly_of(scene: "Scene", call: Step, error: Exception) -> Anomaly:
    if repeats_anothers_text(scene, call):
        return Anomaly.TEXT_TAKEN
    return Anomaly.REFUSED if is_clean_refusal(scene, call, error) else Anomaly.RAISED


def is_clean_refusal(scene: "Scene", call: Step, error: Exception) -> bool:
    """An error that was raised on purpose, for unusual input, and that strands no data."""
    # A driver of ours has translated its engine's errors, and with that hidden their source.
    is_meant = is_deliberate if scene.target.view == "custom" else is_of_a_refusing_class
    if not scene.unusual or scene.exact or not is_meant(error):
        return False
    if call.action in WRITES:
        return all(PLAIN_TEXT.fullmatch(memory.content) for memory in call.memories)
    return "where" in call.given or not scene.reference.memories(call.given["user"])


def evidence_of(error: Exception, call: Step, anomaly: Anomaly) -> Evidence:
    name, method = type(error).__name__, call.action
    words = brief(str(error), 300)[1:].removesuffix("'").removesuffix('"')
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_OURS)] or frames
    lines = [f"{one.filename}:{one.lineno} in {one.name}: {one.line}" for one in theirs]
    facts = {"method": method, "error": name, "origin": lines[-1].partition(" in ")[0]}
    # The first is the user's own code, and the last is where it was raised.
    shown = lines if len(lines) <= 5 else [*lines[:2], "...", *lines[-2:]]
    if isinstance(error, ErrorResponse):  # whose frames are all ours
        facts["origin"], shown = error.origin, []
    return seen(anomaly, f"{method} raised {name}: {words}", facts=facts | {"traceback": shown})


def is_of_a_refusing_class(error: BaseException) -> bool:
    name = type(error).__name__
    if name.endswith(("DecodeError", "EncodeError")):  # ValueErrors too, but nobody means them
        return False
    return (
        isinstance(error, ValueError | NotImplementedError | EngineRefused)
        or (isinstance(error, AssertionError) and bool(error.args))  # a stated precondition
        or name.endswith(_VALIDATORS)
    )


def is_deliberate(error: BaseException) -> bool:
    if not is_of_a_refusing_class(error) or _is_a_parsers(error):
        return False
    if isinstance(error, ErrorResponse) or type(error).__name__.endswith(_VALIDATORS):
        return True
    return _was_raised_by_statement(error) and not _passes_on_a_slip(error)


def is_a_slip(error: BaseException) -> bool:
    """One of Python's own errors that no `raise` meant, and so no way to report a conflict."""
    if isinstance(error, LookupError | AttributeError | TypeError):
        return True
    is_pythons = type(error).__module__ == "builtins" and not isinstance(error, OSError)
    return is_pythons and not _was_raised_by_statement(error)


def _is_a_parsers(error: BaseException) -> bool:
    if type(error).__module__.startswith("pydantic"):  # "unable to parse string as a number"
        return False
    return _OF_A_PARSER.search(f"{type(error).__name__}: {error}"[:2000]) is not None


def _was_raised_by_statement(error: BaseException) -> bool:
    """And not by an unpacking, a conversion, compiled code or the standard library."""
    last: TracebackType | None = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return False
    package = str(last.tb_frame.f_globals.get("__name__")).partition(".")[0]
    is_statement = last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE
    return is_statement and package not in sys.stdlib_module_names


def _passes_on_a_slip(error: BaseException) -> bool:
    """As `except Exception as e: raise ValueError(e)` does with whatever went wrong."""
    inner = error.__cause__ or error.__context__
    if inner is None or is_deliberate(inner):
        return False
    return _is_a_parsers(inner) or (bool(str(inner)) and str(inner) in str(error))
