"""The quick tier's first go at a check, on what other checks have set up. Only a pass stands.

A check that breaks there runs again alone, so that its evidence is its own and `-k` repeats it.
"""

from contextlib import ExitStack
from weakref import WeakKeyDictionary

from recallcheck.contract.check import Attempt, Check, attempt, hang
from recallcheck.contract.checks import all_checks
from recallcheck.contract.scene import Scene
from recallcheck.contract.target import Target
from recallcheck.hosting.calls import Hung, NotWaitedFor
from recallcheck.model.errors import EngineUnavailable

# Engines seldom keep the rule for ties, and a broken vector may spoil a collection.
_ALWAYS_ALONE = ("ties", "input")
_SETTLED = WeakKeyDictionary[Target, dict[str, Attempt]]()


def screen(check: Check, target: Target) -> Attempt | None:
    """The attempt that settles this check, or None if it has to run alone."""
    if target.view != "native":
        return _SETTLED.get(target, {}).pop(check.id, None)
    if target.tier != "quick" or not target.shares or check.varying or check.group in _ALWAYS_ALONE:
        return None
    tried = Attempt()
    try:
        with ExitStack() as cleanup:
            attempt(check, target, cleanup, tried, patient=False, among_others=True)
    except EngineUnavailable:
        raise
    except Exception:
        return None
    return None if tried.broken else tried


def pass_on(check: Check, scene: Scene) -> None:
    """Try the later checks that take the same large data, which this one has left as it was.

    The store holds nothing else, as if they ran alone: more rows of other users would make a
    query planner choose another way.
    """
    target = scene.target
    if target.view != "custom" or scene.tier != "quick" or not scene.planted:
        return
    if scene.worst is not None and scene.worst.harm.gates:
        return
    checks, settled = all_checks("quick"), _SETTLED.setdefault(target, {})
    scene.patient = False
    for later in checks[checks.index(check) + 1 :]:  # one that removes the data comes last
        if later.data is not check.data or not _is_due(later, target) or later.id in settled:
            continue
        try:
            later.body(None, scene)
        except NotWaitedFor:
            return
        except Hung as hung:  # which would not be waited for again
            settled[later.id] = Attempt(broken=(hang(scene, hung), scene))
            return
        except Exception:
            continue
        settled[later.id] = Attempt()


def _is_due(check: Check, target: Target) -> bool:
    is_planned = check.id in target.planned and check.id not in target.verdicts
    is_quick = check.tier_on(target) == "quick"
    return is_planned and is_quick and not any(map(target.lacks, check.features))
