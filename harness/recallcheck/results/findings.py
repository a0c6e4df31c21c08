"""Groups a target's broken checks by cause, from their evidence alone."""

from collections.abc import Iterable
from dataclasses import dataclass

from recallcheck.results.evidence import Harm
from recallcheck.results.verdict import Verdict, severity
from recallcheck.results.words import Words, describe


@dataclass
class Finding:
    """One cause, and every check that it breaks."""

    checks: list[Verdict]

    @property
    def example(self) -> Verdict:
        """The plainest showing of the worst harm."""
        return min(
            self.checks,
            key=lambda check: (severity(check)[:3], check.needs is None, len(check.conditions)),
        )

    @property
    def harm(self) -> Harm:
        return self.example.harm or Harm.WRONG

    @property
    def outcome(self) -> str:
        """`failed` or `drift`. The two never share a finding, so `known` cannot hide a failure."""
        return self.checks[0].outcome

    @property
    def words(self) -> Words:
        return describe(self.example, fallback=self.example.rule or self.example.id)

    def as_json(self) -> dict[str, object]:
        return {
            "harm": self.harm,
            "title": self.words.title,
            "checks": [check.id for check in self.checks],
            "fix": self.words.fix,
            "cause": self.words.cause,
            "example": self.example.id,
        }


def place_of(check: Verdict) -> str:
    """The table or file in which a risk lies. Each is mended by itself."""
    return str(check.facts.get("place", "")) if check.harm is Harm.RISK else ""


def findings_of(checks: Iterable[Verdict]) -> list[Finding]:
    """Worst first. Every broken check is in exactly one."""
    broken = [check for check in checks if check.is_broken]
    crashes = {c.facts.get("origin") for c in broken if c.harm is Harm.CRASH and not c.fix} - {None}
    found: dict[tuple[object, ...], Finding] = {}
    for check in broken:
        words = describe(check, fallback=check.id)
        key: tuple[object, ...] = words.title, words.fix
        if (origin := check.facts.get("origin")) in crashes:
            key = (origin,)  # one line raises, in any method, and on plain and unusual input alike
        elif not check.title:
            # A remedy can make a convention of one cause, and not of another with the same anomaly.
            key = words.cause, check.harm, check.facts.get("remedy"), check.facts.get("field", "")
            key = key[:3] if check.harm is Harm.CONVENTION else key
        found.setdefault((check.outcome, place_of(check), *key), Finding([])).checks.append(check)
    return sorted(found.values(), key=lambda one: (severity(one.example), -len(one.checks)))
