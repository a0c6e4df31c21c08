import pytest

from recallcheck import InvalidInput
from recallcheck.runner.plan import Plan, choose_targets
from recallcheck.runtime.choice import ServerOptions, choose
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.versions import check_version, images_at
from recallcheck_adapters.images import IMAGES


@pytest.mark.parametrize(
    ("engine", "version", "pinned", "local"),
    [
        ("chroma", "1.4.0", "chromadb/chroma:1.4.0", None),
        ("chroma", "v1.5.9", "chromadb/chroma:1.5.9", "recallcheck/chroma:1.5.9"),
        ("milvus", "2.3.5", "milvusdb/milvus:v2.3.5", "recallcheck/milvus:2.3.5"),
        ("qdrant", "latest", "qdrant/qdrant:latest", None),
        ("pgvector", "0.8.0-pg17", "pgvector/pgvector:0.8.0-pg17", None),
        ("pgvector", "0.8.1", "pgvector/pgvector:0.8.1-pg18", "recallcheck/pgvector:0.8.1-pg18"),
    ],
)
def test_a_local_image_stands_in_for_its_own_version_only(engine, version, pinned, local):
    images = images_at(IMAGES[engine], version)
    assert (images.pinned, images.local) == (pinned, local)


def test_versions_compare_as_numbers():
    for version in "1.16.0", "v1.100", "1", "latest":
        check_version(find_engine("qdrant"), version)
    with pytest.raises(InvalidInput, match=r"cannot speak to qdrant v1\.9\.7"):
        check_version(find_engine("qdrant"), "v1.9.7")


@pytest.mark.parametrize(
    ("engine", "version", "runtime", "cause"),
    [
        ("qdrant", "1.15.1", "container", "as an image: a collection takes no label"),
        ("qdrant", "1.13.3", "embedded", "as the package qdrant-client: a delete of an absent id"),
        ("milvus", "3.1.0", "embedded", "as the package milvus-lite: it refuses filters"),
        ("chroma", "0.6.3", "auto", "0.6.3: it has no Rust server; the oldest .* 1.0.0$"),
    ],
)
def test_a_refusal_names_its_cause(engine, version, runtime, cause):
    with pytest.raises(InvalidInput, match=cause):
        ServerOptions(runtime, version=version).check(find_engine(engine))


def test_a_version_that_is_too_old_as_an_image_runs_as_a_package():
    options = ServerOptions(version="1.15.1")
    options.check(find_engine("qdrant"))
    choice = choose(find_engine("qdrant"), options)
    assert choice.runtime == "embedded"
    assert "a collection takes no label" in choice.reason


def test_a_version_is_for_one_engine_that_we_start():
    with pytest.raises(InvalidInput, match="exactly one engine"):
        choose_targets([], "both", None, None, ServerOptions(version="1.4.0"))
    with pytest.raises(InvalidInput, match="excludes --url and --image"):
        choose_targets(["chroma"], "both", None, None, ServerOptions(image="a", version="1.4.0"))
    plan = Plan([], ServerOptions(version="1.4.0"), "quick", 0, None, [])
    again = plan.repeat("chroma", "native", "embedded", None)
    assert "--engine-version 1.4.0 --runtime embedded" in again


@pytest.mark.slow
@pytest.mark.integration
def test_an_engine_inside_its_client_runs_at_the_version_that_was_asked(runner):
    run = runner("--engine", "qdrant-edge", "--engine-version", "0.8.0", "-k", "a_new_process")
    assert run.status == 0, run.output
    found = [(one["view"], one["server_version"]) for one in run.results["targets"]]
    assert found == [("native", "0.8.0"), ("normalized", "0.8.0")]
