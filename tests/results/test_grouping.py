from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.results.findings import findings_of
from recallcheck.results.verdict import Verdict


def repeats(check_id, harm, conditions, remedy):
    seen = {"anomaly": Anomaly.REPEATED, "harm": harm, "conditions": conditions}
    return Verdict(check_id, "drift", facts={"remedy": remedy}, **seen)


def titles(*verdicts):
    return [(finding.words.title, len(finding.checks)) for finding in findings_of(verdicts)]


def test_what_an_engine_never_promised_joins_no_other_cause():
    timeline = ["equal_times", "timeline"]
    pages = [repeats(f"paging.{name}", Harm.CONVENTION, timeline, "start_from") for name in "ab"]
    for harm in Harm.WRONG, Harm.CONVENTION:
        search = repeats("ties.offset", harm, ["offset", "search"], "slice")
        assert sorted(titles(*pages, search)) == [
            ("Pages repeat or skip memories that share a timestamp", 2),
            ("Paging a search by offset repeats or skips memories", 1),
        ]
