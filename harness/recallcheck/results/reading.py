"""Reads our JSON files: `results.json`, from any release that writes format 1, and baselines."""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from recallcheck.model.errors import InvalidInput
from recallcheck.results.evidence import FAIL_ON, Harm, brief
from recallcheck.results.run import FORMAT, Results
from recallcheck.results.verdict import OUTCOMES

_T = TypeVar("_T")

_DEEPEST = 40  # free-form data must be written out again

# Releases before `reimplementation` knew these two by name.
_WORDS = ("cause", "title", "fix")
_OLD_REIMPLEMENTATIONS = ("Milvus Lite", "Qdrant local mode")
# Releases before `harm` recorded only a sentence and an id. The first match counts.
_HARM_OF_OLD_CHECKS = {
    r": \w+ raised ": Harm.CRASH,
    r" belongs to another user, |^isolation\.(?!a_crowd|forget|lookalike_ids)": Harm.LEAK,
    r"^versions\.facts_belong": Harm.LEAK,
    r" is not one of this user's memories|^ties\.(offset|close)|^writes\.\w*forg": Harm.WRONG,
    r"^(ties|input|known)\.|^\w+\.\w*(_by_default|order_by_|_by_id)": Harm.CONVENTION,
    r"^threshold\.(the_edge|a_returned)|^\w+\.versions_": Harm.CONVENTION,
    r"^(isolation|durability|writes|concurrency|versions)\.": Harm.LOSS,
}


def read_json(path: Path, what: str, convert: Callable[[dict[str, Any]], _T]) -> _T:
    """A file of format 1. Raises InvalidInput, which names the file and the cause."""
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_object)
        if not isinstance(content, dict) or "format" not in content:
            raise ValueError(f'it is not {what}: it has no "format"')
        if type(found := content["format"]) not in (int, float) or found != FORMAT:
            advice = "; upgrade recallcheck" * (type(found) is int and found > FORMAT)
            raise ValueError(f"it has format {brief(found)}, and this release reads 1{advice}")
        if _is_deeper(content, _DEEPEST):
            raise RecursionError
        return convert(content)
    except OSError as error:
        cause = error.strerror
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}" if error.doc.strip() else "it is empty"
    except UnicodeDecodeError as error:
        cause = f"it is neither UTF-8 nor UTF-16 (byte {error.start})"
    except RecursionError:
        cause = "it is nested too deeply"
    except (ValueError, msgspec.ValidationError) as error:
        cause = str(error)
    raise InvalidInput(f"{path} cannot be read: {cause}")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A badly resolved merge leaves a key in twice, and JSON would quietly keep the last."""
    content = dict(pairs)
    if len(content) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {brief(key)} twice")
    return content


def _is_deeper(value: object, levels: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(levels == 0 or _is_deeper(one, levels - 1) for one in inside)


def read_results(path: Path) -> Results:
    return read_json(path, "the results of a run", _results)


class _Target(msgspec.Struct):
    checks: list[dict[str, Any]]


class _Outline(msgspec.Struct):
    """These have defaults in the dataclasses, but a file without them is damaged."""

    targets: list[_Target]


def _results(content: dict[str, Any]) -> Results:
    msgspec.convert(content, _Outline)
    for target in content["targets"]:
        target["checks"] = [_migrated(check, target.get("findings")) for check in target["checks"]]
        if (
            target.get("reimplementation") is None
            and target.get("product") in _OLD_REIMPLEMENTATIONS
        ):
            target["reimplementation"] = True
    results = msgspec.convert(content, Results)
    for run in results.as_run(), *results.runs:
        # An exit status is taken modulo 256, so a wild number could read as success.
        if run.signal is not None and not 0 < run.signal < 128:
            raise ValueError(f"signal must be from 1 to 127; got {run.signal}")
        if run.fail_on not in FAIL_ON:
            raise ValueError(f"fail_on must be any, risk or harm; got {brief(run.fail_on, 40)}")
    for place, target in enumerate(results.targets):
        where = f"targets[{place}]"
        if target.run not in (range(len(results.runs)) or [None]):
            raise ValueError(f'{where}.run is {target.run}, which is no place in "runs"')
        if target.store is not None and not isinstance(target.store.get("name"), str):
            raise ValueError(f"{where}.store.name must be text")
        for check in target.checks:
            if check.outcome not in OUTCOMES:
                raise ValueError(
                    f"{brief(check.id)} of {where} has the outcome {brief(check.outcome, 40)}; "
                    f"an outcome is one of {', '.join(OUTCOMES)}"
                )
            if "." not in check.id:
                raise ValueError(f"{where} has the check {brief(check.id)}; an id is GROUP.RULE")
    return results


def _migrated(check: dict[str, Any], findings: object) -> dict[str, Any]:
    said = f"{check.get('id')}: {check.get('detail')}"
    harms = (harm for pattern, harm in _HARM_OF_OLD_CHECKS.items() if re.search(pattern, said))
    given = {name: value for name, value in check.items() if value is not None}
    # Releases before `title` had a finding's words only in the finding.
    for finding in findings if isinstance(findings, list) and "title" not in check else ():
        if isinstance(finding, dict) and check.get("id") in (finding.get("checks") or ()):
            given |= {name: given.get(name) or finding.get(name) or "" for name in _WORDS}
    return given if "harm" in given else given | {"harm": next(harms, None)}
