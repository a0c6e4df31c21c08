"""Random calls, judged by the reference. The names here are public, and the modules are private."""

from recallcheck.fuzz.replaying import replay
from recallcheck.targets.spec import sandbox

__all__ = ["replay", "sandbox"]
