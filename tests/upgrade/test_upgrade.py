"""Most of these run on Qdrant Edge as installed, with a mutant's damage done between versions."""

import json
import shutil
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from recallcheck.cli.app import main
from recallcheck.driver import Collection, Command, Point, Versions
from recallcheck.oracle.vectors import DIM
from recallcheck.runtime.choice import Choice
from recallcheck.runtime.registry import find_engine
from recallcheck.upgrade import checks, command
from recallcheck.upgrade.deployment import Deployment, Release
from recallcheck_adapters.chroma import engine as chroma
from recallcheck_adapters.qdrant.points import row_of
from recallcheck_adapters.qdrant_edge.driver import EdgeDriver
from running import Run

ON_EDGE = ("--engine", "qdrant-edge", "--from", "0.8.0", "--to", "0.9.0")
ON_CHROMA = ("--engine", "chroma", "--from", "1.4.0", "--to", "1.5.9", "--runtime", "embedded")


@pytest.fixture
def upgrade(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(command, "SIZE", 30)
    monkeypatch.setenv("no_proxy", "")  # so that what the command adds to it is undone

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["upgrade", *arguments, "--out", str(tmp_path / "out")])
        path = tmp_path / "out" / "results.json"
        results = json.loads(path.read_text()) if path.exists() else None
        return Run(ended.value.code, "".join(capsys.readouterr()), results)

    return run


@pytest.fixture
def on_edge(upgrade, monkeypatch):
    def as_installed(engine, options, *tags):
        return [Release(tag, engine, Choice("embedded", "as asked")) for tag in tags]

    monkeypatch.setattr(command, "fetch", as_installed)
    monkeypatch.setattr(command._Course, "_rehearse", lambda _, new: new.tag)

    def run(view, step, damage, *arguments):
        monkeypatch.setattr(command, "VIEWS", [view])
        real = getattr(Deployment, step)

        def mutant(deployment, *given):
            real(deployment, *given)
            damage(deployment.server.lease.directory / view)

        monkeypatch.setattr(Deployment, step, mutant)
        return upgrade(*ON_EDGE, *arguments)

    return run


def rewriting(change):
    """A damage that writes back whatever `change` makes of all the points."""

    def damage(folder):
        from qdrant_edge import ScrollRequest

        collection = Collection(f"recallcheck_upgrade_{folder.name}", DIM, "cosine", folder.name)
        with closing(find_engine("qdrant-edge").connect(folder, 60)) as connection:
            driver = connection.driver(collection)
            with driver._calling() as shard:
                found, _ = shard.scroll(ScrollRequest(None, 10_000, None, True, True))
            points = [
                Point(row_of(one.payload, collection.exact), np.array(one.vector), 1.0)
                for one in found
            ]
            for point in points:
                driver.delete(point.row.owner, [point.row.key])
            driver.upsert(change(points))

    return damage


def without_one(points, wanted):
    lost = next(point for point in points if wanted(point.row))
    return [point for point in points if point is not lost]


@rewriting
def loses_a_memory(points):
    return without_one(points, lambda row: b"-ann" in row.owner and "rewritten" in row.text)


@rewriting
def loses_a_fact(points):
    return without_one(points, lambda row: row.key == b"nested")


@rewriting
def drops_metadata(points):
    return [point._replace(row=point.row._replace(fields={})) for point in points]


@rewriting
def rounds_vectors(points):
    return [point._replace(vector=point.vector.round(1)) for point in points]


def spoils_the_files(folder):
    for state in folder.glob("*/segments/*/segment.json"):
        state.write_text("{")


def broken(run):
    return {
        check_id.removeprefix("upgrade."): check["harm"]
        for check_id, check in run.checks().items()
        if check["outcome"] == "failed"
    }


@pytest.mark.integration
@pytest.mark.parametrize(
    ("view", "step", "damage", "first", "harm"),
    [
        ("normalized", "upgrade", loses_a_memory, "memories_survive", "loss"),
        ("normalized", "upgrade", loses_a_fact, "facts_survive", "loss"),
        ("normalized", "upgrade", shutil.rmtree, "memories_survive", "loss"),
        ("native", "upgrade", drops_metadata, "memories_survive", "loss"),
        ("native", "upgrade", rounds_vectors, "queries_get_the_same_answers", "wrong"),
        ("native", "restart", loses_a_memory, "all_holds_after_a_restart", "loss"),
        ("native", "upgrade", spoils_the_files, "the_new_version_opens_the_old_data", "crash"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mutant_is_caught_by_its_rule_first(on_edge, view, step, damage, first, harm):
    run = on_edge(view, step, damage, "--fail-on", "harm")
    assert (run.status, next(iter(broken(run).items()))) == (1, (first, harm)), run.output
    [target] = run.results["targets"]
    assert target["findings"][0]["harm"] == harm
    assert {c for f in target["findings"] for c in f["checks"]} == {
        f"upgrade.{name}" for name in broken(run)
    }


@pytest.mark.integration
def test_deletes_that_come_back_and_writes_that_do_not_stay_are_caught(on_edge, monkeypatch):
    deleted, delete = [], EdgeDriver.delete

    def remembering(driver, owner, keys):
        deleted.extend(Point(row, np.ones(DIM), 1.0) for row in driver.fetch(owner, keys))
        delete(driver, owner, keys)

    def damage(folder):
        undead = deleted[:1]
        rewriting(lambda points: [*points, *undead])(folder)
        monkeypatch.setattr(EdgeDriver, "upsert", lambda *_: None)

    monkeypatch.setattr(EdgeDriver, "delete", remembering)
    run = on_edge("native", "upgrade", damage)
    assert broken(run)["deletes_stay_deleted"] == "wrong"
    assert broken(run)["writes_still_work"] == broken(run)["new_writes_survive_a_restart"] == "loss"
    assert run.outcomes()["upgrade.memories_survive"] == "passed"


@pytest.mark.integration
def test_the_damages_tool_alone_breaks_nothing(on_edge):
    run = on_edge("normalized", "upgrade", rewriting(list))
    assert (run.status, run.outcomes()) == (0, dict.fromkeys(checks.RULES, "passed")), run.output


@pytest.mark.integration
def test_what_is_broken_before_the_upgrade_is_neither_blamed_on_it_nor_passed(on_edge, monkeypatch):
    monkeypatch.setattr(EdgeDriver, "delete", lambda *_: None)
    run = on_edge("native", "upgrade", lambda folder: None)
    check = run.checks()["upgrade.deletes_stay_deleted"]
    assert (run.status, broken(run), check["outcome"]) == (3, {}, "error")
    assert "with no upgrade" in check["detail"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--engine memory --from 1 --to 2", "memory comes in no other version"),
        ("--engine chroma --from 0.6.3 --to 1.5.9", "cannot speak to chroma 0.6.3"),
        ("--engine chroma --from 1.4.0 --to ../1", "a version is a tag"),
        ("--engine chroma --from 1.4.0", "--to"),
        ("--engine chroma --from 1.4.0 --to 1.5.9 --store absent.py:make", "does not exist"),
        ("--engine milvus --from 2.5.1 --to 3.0 --runtime embedded", "as the package milvus-lite"),
    ],
)
def test_a_wrong_call_says_why_and_leaves_no_old_verdict(upgrade, tmp_path, arguments, words):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "results.json").write_text('{"format": 1, "seed": 0, "tier": "quick"}')
    run = upgrade(*arguments.split())
    assert (run.status, run.results, words in run.output) == (2, None, True), run.output


@pytest.mark.slow
@pytest.mark.integration
def test_chroma_is_upgraded_from_its_previous_release(upgrade):
    run = upgrade(*ON_CHROMA)
    assert run.status == 0, run.output
    assert run.outcomes("normalized") == dict.fromkeys(checks.RULES, "passed")
    for target in run.results["targets"]:
        assert (target["upgraded_from"], target["server_version"]) == ("1.4.0", "1.5.9")

    run = upgrade("--engine", "chroma", "--from", "1.4.0", "--to", "1.4.99")
    assert (run.status, set(run.outcomes().values())) == (3, {"error"})
    assert "found no chroma 1.4.99" in run.output


@pytest.mark.slow
@pytest.mark.integration
@pytest.mark.parametrize("on_empty_data", ["starts", "fails"])
def test_a_refusal_is_a_finding_only_if_the_old_data_is_why(upgrade, monkeypatch, on_empty_data):
    recipe = chroma.ENGINE.embedded

    def picky(data, *rest):
        if on_empty_data == "starts" and not any(data.iterdir()):
            return recipe.prepare(data, *rest)
        return Command([sys.executable, "-c", "exit('FATAL: unknown format')"])

    def install(version, after):
        return recipe if after is None else replace(recipe, prepare=picky)

    monkeypatch.setattr(chroma, "ENGINE", replace(chroma.ENGINE, versions=Versions(None, install)))
    run = upgrade(*ON_CHROMA)
    assert "FATAL: unknown format" in run.output
    assert "passed" not in run.outcomes().values()
    if on_empty_data == "fails":
        assert (run.status, broken(run)) == (3, {})
        return
    assert (run.status, broken(run)) == (1, {"the_new_version_opens_the_old_data": "crash"})
    assert "FATAL: unknown format" in run.checks()[checks.OPENS]["detail"]
    assert "does not run on the old" in run.results["targets"][0]["findings"][0]["title"]
