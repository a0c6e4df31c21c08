"""Made-up results for the reports' tests."""

import io
from html.parser import HTMLParser

from rich.console import Console

from recallcheck.report.terminal import print_report
from recallcheck.results.run import BaselineDiff, OutcomeChange, Results, TargetResult
from recallcheck.results.verdict import Verdict

TIE = "ties.equal_scores_order_by_id"
LEAK = "isolation.each_user_sees_their_own"


def target(*checks, engine="chroma", view="native", **facts):
    usual = {
        "product": engine.title(),
        "runtime": "container",
        "server_version": "1.5.9",
        "repeat": f"recallcheck run --engine {engine} --view {view} --seed 0",
    }
    return TargetResult(engine, view, **usual | facts, checks=list(checks))


def run(*targets, seed=0, tier="quick", **facts):
    return Results(seed, tier, targets=list(targets), **facts)


def passed(check_id=TIE, **facts):
    return Verdict(check_id, "passed", **facts)


def drifted(check_id=TIE, **facts):
    usual = {
        "rule": "The tie-break decides who makes the cut.",
        "detail": "rank 1: expected m01, got m30",
        "expected": "m01 m02",
        "got": "m30 m02",
    }
    return Verdict(check_id, "drift", **usual | facts)


def hostile_texts(url):
    return [
        f"<script>document.title='ran'</script><img src={url} onerror=alert(1)>",
        f'"><iframe src="{url}"></iframe></style></title></pre></dd><!--',
        f"[link]({url}) ![image]({url}) <{url}> {url}",
        "www.example.com",
        "a | b \\| c \\\\| d\\",
        "`one` ``two``\n```\n# heading\n~~~",
        "\r\n\n| row | row |\n- item\n    code",
        "*em* **strong** _em_ ~~gone~~ &lt; $x$ @someone :smile:",
        "\x00\x1b[31m\x07\x85\u2028\u202e\ud800",
        "{{ 7 * 7 }} {% raw %}",
        "1. item",
    ]


def with_text_everywhere(text):
    """Results in which every field that a store, a server or a user can word holds `text`."""
    observed = {"expected": [text], "shuffled": [text], "recall": 0.5, text: text}
    words = dict.fromkeys(["detail", "rule", "call", "expected", "got"], text)
    said = {"method": text, "remedy": text, "traceback": [text]}
    checks = [
        Verdict(TIE, "drift", observed=observed, varying=True, **words),
        Verdict(f"{text}.{text}", "failed", **words),
        Verdict("a.crash", "failed", anomaly="raised", harm="crash", steps=[text], facts=said),
        Verdict("an.error", "error", **words),
    ]
    names = ["product", "runtime", "runtime_reason", "image", "server_version", "client_version"]
    facts = dict.fromkeys([*names, "repeat", "engine", "view"], text)
    baseline = BaselineDiff(text, False, True, [OutcomeChange(TIE, text, text, True)], text, text)
    store = {"name": text, "traits": {text: text}, "misspelt": {text: text}}
    store["packages"] = {text: text}
    return run(
        target(*checks, baseline=baseline, **facts),
        target(*checks, store=store, error=text, **facts),
        tier=text,
        require=[text],
        missing=[text],
    )


class Parsed(HTMLParser):
    """The elements and the text of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def having(self, name):
        return [one for _, one in self.elements if name in one.get("class", "").split()]


def printed(results):
    console = Console(file=io.StringIO(), width=100, markup=False, emoji=False)
    print_report(console, results)
    return console.file.getvalue()
