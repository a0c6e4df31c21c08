from recallcheck.results.evidence import Anomaly, Harm
from recallcheck.results.findings import findings_of
from recallcheck.results.verdict import Verdict


def repeats(check_id, harm, title, remedy):
    seen = {"anomaly": Anomaly.REPEATED, "harm": harm, "title": title}
    return Verdict(check_id, "drift", facts={"remedy": remedy}, **seen)


def titles(*verdicts):
    return [(finding.words.title, len(finding.checks)) for finding in findings_of(verdicts)]


def test_what_an_engine_never_promised_joins_no_other_cause():
    pages = [repeats(f"paging.{name}", Harm.CONVENTION, "Pages", "start_from") for name in "ab"]
    for harm in Harm.WRONG, Harm.CONVENTION:
        search = repeats("ties.offset", harm, "Search", "slice")
        assert sorted(titles(*pages, search)) == [("Pages", 2), ("Search", 1)]
