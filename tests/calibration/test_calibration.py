import json
import math
import re
import sys
from dataclasses import replace

import numpy as np
import pytest

from recallcheck import InvalidInput, TableEmbedder, open_store
from recallcheck.agent import Probe, ProbeSet, calibrate, unstable_queries
from recallcheck.calibration.threshold import Share, held_out_half
from recallcheck.cli.app import main
from recallcheck.model import pretrained as model_embedder
from recallcheck.model.embedders import WordEmbedder

MEMORIES = ["first", "second"]


def at(cosine, axis):
    """A unit vector at this cosine from one memory, and at right angles to the other."""
    vector = np.array([0, 0, math.sqrt(1 - cosine**2)])
    vector[axis] = cosine
    return vector


def planted(choosing, held_out):
    """Each half is the scores of its probes with a memory, and of those with none."""
    unwanted = [Probe(f"none {n}", None) for n in range(len(choosing[1]) + len(held_out[1]))]
    held = held_out_half([*unwanted, *(Probe("?", memory) for memory in MEMORIES)])
    table, probes = {"first": at(1, 0), "second": at(1, 1)}, list(unwanted)
    for axis, memory in enumerate(MEMORIES):
        is_held = Probe("?", memory) in held
        rights, wrongs = held_out if is_held else choosing
        for n, cosine in enumerate(rights):
            probes.append(Probe(f"{memory} {n}", memory))
            table[f"{memory} {n}"] = at(cosine, axis)
        half = [probe for probe in unwanted if (probe in held) == is_held]
        table |= {p.question: at(cosine, 0) for p, cosine in zip(half, wrongs, strict=True)}
    return TableEmbedder(table), ProbeSet(MEMORIES, probes)


def test_the_threshold_is_the_middle_of_the_gap():
    found = calibrate(*planted(([0.6, 0.9], [0.1, 0.2]), ([0.5, 0.7], [0.1, 0.3])))
    assert (found.threshold, found.margin) == (0.4, pytest.approx(0.2))
    assert (found.separable, found.recall, found.false_recall) == (True, 1, 0)


def test_held_out_probes_judge_the_threshold_and_do_not_move_it():
    found = calibrate(*planted(([0.6, 0.9], [0.1, 0.2]), ([0.1, 0.2, 0.3, 0.7], [0.1, 0.55])))
    assert (found.threshold, found.separable) == (0.4, False)
    assert (found.recall, found.false_recall) == (0.25, 0.5)


def test_a_limit_on_false_recall_raises_the_threshold():
    half = [0.4, 0.42, 0.44, 0.8], [0.1, 0.6]
    assert calibrate(*planted(half, half)).threshold == 0.25
    assert calibrate(*planted(half, half), max_false_recall=0).threshold == 0.7


def test_a_narrow_gap_is_not_rounded_away():
    half = [0.50004], [0.50002]
    found = calibrate(*planted(half, half))
    assert (found.threshold, found.recall, found.false_recall) == (0.50003, 1, 0)


def test_nothing_is_recommended_where_wrong_questions_score_higher():
    found = calibrate(*planted(([0.2], [0.8]), ([0.2], [0.8])))
    assert (found.threshold, found.separable) == (None, False)


def test_a_memory_outside_the_top_k_is_recalled_at_no_threshold():
    embedder, probes = planted(([0.6], [0.1]), ([0.6], [0.1]))
    embedder._table["torn"] = [0.6, 0.8, 0]
    probes = replace(probes, probes=[*probes.probes, Probe("torn", "first")])
    assert [calibrate(embedder, probes, top_k=k).separable for k in (1, 2)] == [False, True]


def test_the_halves_share_no_memory_and_ignore_the_files_order():
    probes = ProbeSet.load().probes
    held = held_out_half(probes)
    assert held == held_out_half(probes[::-1])
    assert len(held) == 105
    assert {p.memory for p in held} & {p.memory for p in probes if p not in held} == {None}
    with pytest.raises(InvalidInput, match="the set has 30 and 0"):
        held_out_half([probe for probe in probes if probe.memory])


def test_the_interval_is_wilsons():
    assert Share(8, 10).interval == pytest.approx((0.4902, 0.9433), abs=1e-4)


EDGES = {
    "first": at(1, 0),
    "second": at(1, 1),
    "just above": at(0.5 + 4e-7, 0),
    "just below": at(0.5 - 4e-7, 0),
    "torn": np.array([0.6, 0.6 + 4e-7, 0.5]),
    "torn below the threshold": np.array([0.1, 0.1, 1]),
    "near": at(0.5001, 0),
    "safe": at(0.9, 0),
}
EDGE_SET = ProbeSet(MEMORIES, [Probe(question, None) for question in list(EDGES)[2:]])


def test_stability_names_the_questions_that_random_noise_flips_in_a_store():
    named = unstable_queries(TableEmbedder(EDGES), EDGE_SET, 0.5, top_k=1)
    assert {question: reason.split(":")[0] for question, reason in named.items()} == {
        "just above": "threshold",
        "just below": "threshold",
        "torn": "top 1",
    }
    random, seen, table = np.random.default_rng(0), set(), dict(EDGES)
    with open_store("memory", embedder=TableEmbedder(table)) as store:
        for _ in range(40):
            table.update({text: v + random.uniform(-1e-6, 1e-6, 3) for text, v in EDGES.items()})
            EDGE_SET.insert_into(store, "ann")
            for question in list(EDGES)[2:]:
                hits = store.search("ann", question, 1, 0.5)
                seen.add((question, *(hit.memory.content for hit in hits)))
    questions = [question for question, *_ in seen]
    assert {question for question in questions if questions.count(question) > 1} == set(named)


def test_stability_follows_the_noise_and_the_threshold():
    embedder = TableEmbedder(EDGES)
    assert "near" in unstable_queries(embedder, EDGE_SET, 0.5, noise=1e-3)
    assert unstable_queries(embedder, EDGE_SET, 0.5, noise=1e-9) == {}
    assert list(unstable_queries(embedder, EDGE_SET)) == ["torn", "torn below the threshold"]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """`recallcheck calibrate` on an embedder that needs no download."""

    def run(*arguments, embedder=None):
        if embedder is not None:
            monkeypatch.setattr(model_embedder, "ModelEmbedder", lambda _: embedder)
        with pytest.raises(SystemExit) as exited:
            main(["calibrate", "--out", str(tmp_path), *map(str, arguments)])
        return exited.value.code, " ".join("".join(capsys.readouterr()).split())

    return run


def saved(probes, path):
    rows = [vars(probe) for probe in probes.probes]
    memories = {text: text for text in probes.memories}
    document = {"format": 1, "labels": probes.labels, "memories": memories, "probes": rows}
    path.write_text(json.dumps(document))
    return path


def test_the_command_says_that_nothing_separates_and_plots_both_curves(command, tmp_path):
    status, output = command(embedder=WordEmbedder())
    record = json.loads((tmp_path / "calibration.json").read_text())
    page = (tmp_path / "calibration.html").read_text()
    assert (status, record["format"]) == (0, 1)
    assert record["threshold"] == calibrate(WordEmbedder(), ProbeSet.load()).threshold
    for text in output, page:
        assert "No threshold separates recall from false recall" in text
        assert f"min_score={record['threshold']}, margin" in text
        assert "model-labelled" in text
        assert f"{1 - record['threshold']:.6g}" in text
    assert record["curve"][0]["false_recall"] == 1
    assert record["curve"][-1] == {"threshold": 1, "recall": 0, "false_recall": 0}
    curves = dict(re.findall(r'<path class="(.*?)" d="(.*?)"', page))
    drops = {name: path.count("V") for name, path in curves.items()}
    assert drops == {"recall": 150 - record["outranked"], "false-recall": 60}


@pytest.mark.parametrize(
    ("half", "expected", "words"),
    [
        (([0.8], [0.2]), 0, "Recommended threshold: min_score=0.5, margin 0.3"),
        (([0.2], [0.8]), 1, "No threshold to recommend"),
    ],
)
def test_the_command_takes_a_users_set_and_keeps_its_text_as_text(
    command, tmp_path, half, expected, words
):
    embedder, probes = planted(half, half)
    path = saved(replace(probes, labels="<script>[red]\x1b[2J"), tmp_path / "mine.json")
    status, output = command("--probes", path, embedder=embedder)
    page = (tmp_path / "calibration.html").read_text()
    assert status == expected
    assert words in output
    assert r"<script>[red]\x1b[2J" in output
    assert r"&lt;script&gt;[red]\x1b[2J" in page


def test_the_command_does_not_overwrite_its_input(command, tmp_path):
    path = saved(ProbeSet.load(), tmp_path / "calibration.json")
    before = path.read_bytes()
    status, output = command("--probes", path, embedder=WordEmbedder())
    assert (status, path.read_bytes()) == (2, before)
    assert "would overwrite the probe set" in output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--probes", "fr"], "the shipped sets are en and zh"),
        (["--model", "./absent"], "is neither a folder nor a name"),
        (["--noise", "nan"], "--noise must be above 0"),
    ],
)
def test_a_wrong_call_exits_with_2(command, arguments, words):
    status, output = command(*arguments)
    assert status == 2
    assert words in output


def test_a_missing_extra_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    status, output = command()
    assert status == 3
    assert "pip install 'recallcheck[semantic]'" in output
