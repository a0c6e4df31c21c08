"""On all-MiniLM-L6-v2. A model that cannot be had is an error here, never a skip."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from agent.pages import DOCS, examples
from recallcheck import EngineUnavailable, InvalidInput
from recallcheck.agent import Agent, AgentProbes, ModelEmbedder, ProbeSet, unstable_queries
from recallcheck.agent.lent_store import LentStore
from recallcheck.calibration import words

pytestmark = pytest.mark.semantic

MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def embedder():
    return ModelEmbedder(MODEL)


@pytest.fixture(scope="module")
def memoized(embedder):
    return SimpleNamespace(
        dim=embedder.dim, embed=cache(embedder.embed), embed_batch=embedder.embed_batch
    )


def run_calibrate(*arguments, **variables):
    command = [sys.executable, "-m", "recallcheck", "calibrate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    out = tmp_path_factory.mktemp("calibration")
    run = run_calibrate("--out", out)
    assert run.returncode == 0, run.stderr
    return json.loads((out / "calibration.json").read_text())


def test_it_gives_unit_vectors_that_follow_meaning_without_torch(embedder):
    vectors = embedder.embed_batch(["My cat is Miso.", "What is my kitten's name?", "Rust " * 9000])
    assert (vectors.shape, vectors.dtype) == ((3, 384), np.float32)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.2
    assert embedder.embed("My cat is Miso.") == pytest.approx(vectors[0], abs=1e-5)
    assert embedder.embed_batch([]).shape == (0, 384)
    assert "torch" not in sys.modules


def test_a_folder_gives_the_same_model_and_sets_the_pooling(embedder, tmp_path):
    from huggingface_hub import hf_hub_download

    downloaded = Path(hf_hub_download(MODEL, "config.json")).parent
    folder = shutil.copytree(downloaded, tmp_path / "model")
    copy = pickle.loads(pickle.dumps(ModelEmbedder(folder)))
    assert copy.embed("a cat").tolist() == embedder.embed("a cat").tolist()
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert ModelEmbedder(folder).embed("a cat") @ embedder.embed("a cat") < 0.9
    (folder / "onnx" / "model.onnx").write_text("not a model")
    with pytest.raises(EngineUnavailable, match="could not be loaded"):
        ModelEmbedder(folder)
    with pytest.raises(InvalidInput, match="holds neither"):
        ModelEmbedder(tmp_path)


def test_a_failed_download_is_an_error_and_leaves_no_report(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # and does not listen
        hub = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        cached = str(tmp_path / "cache")
        run = run_calibrate("--out", tmp_path / "out", HF_ENDPOINT=hub, HF_HUB_CACHE=cached)
    assert run.returncode == 3
    assert f"error: the model {MODEL} could not be downloaded" in run.stderr
    assert not (tmp_path / "out").exists()


def test_the_docs_give_the_measured_calibration(record):
    page = (DOCS / "agent.md").read_text()
    assert not record["separable"]
    assert f"| {record['threshold']} |" in page
    for share in record["held_out"].values():
        assert words.share(share) in page


def test_a_store_gives_the_verdicts_that_calibration_counted(server, memoized, record):
    probes = ProbeSet.load("en")
    # Every sixth probe on a real engine: still some of each kind, and both verdicts.
    chosen = slice(None, None, 1 if server.engine.is_fake else 6)
    verdicts = []
    with LentStore.open(server, memoized) as store:
        probes.insert_into(store, "ann")
        for probe in probes.probes[chosen]:
            try:
                probe.check(store, "ann", record["threshold"])
            except AssertionError:
                verdicts.append(False)
            else:
                verdicts.append(True)
    assert verdicts == [probe["right"] for probe in record["probes"][chosen]]
    assert set(verdicts) == {True, False}


def test_a_threshold_on_a_real_score_is_unstable(memoized, record):
    first = record["probes"][0]
    named = unstable_queries(memoized, ProbeSet.load("en"), first["score"] + 1e-6)
    assert named[first["question"]].startswith("threshold")
    assert record["unstable"] == {}


def test_the_agent_remembers_at_the_calibrated_threshold_and_not_at_a_guessed_one(
    server_of, recallcheck_provider, embedder, record
):
    def probes(min_score):
        def make_agent(*given):
            return Agent(*given, min_score=min_score)

        return AgentProbes(server_of("file"), recallcheck_provider, make_agent, embedder)

    probes(record["threshold"]).survives_new_instance()
    with pytest.raises(AssertionError, match="did not put it in the prompt"):
        probes(0.95).survives_new_instance()


def test_the_calibration_example_in_the_docs_runs():
    names = {}
    exec(examples("agent.md", "python")[-1], names)
    assert names["found"].threshold is not None
