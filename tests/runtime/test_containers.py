"""Containers on other people's machines: behind a proxy, inside a container, with no client."""

import io
import json
import os
import secrets
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from recallcheck import EngineUnavailable
from recallcheck.cli.app import main
from recallcheck.driver import Collection
from recallcheck.runtime import docker, registry, route
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.progress import progress_to
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.route import Route
from recallcheck.runtime.serve import serve, serve_for_store
from recallcheck.runtime.up import bring_up, take_down

CONTAINER = ServerOptions("container")
BRIDGE = {"dev": {"Gateway": "172.20.0.1"}}
OWN_ID = "a" * 64


@pytest.mark.parametrize(
    ("daemon", "networks", "override", "expected"),
    [
        ({"Name": "here"}, None, "", Route()),
        ({}, {"host": {"Gateway": ""}}, "", Route()),
        ({}, BRIDGE, "", Route("172.20.0.1", "172.20.0.1", "dev")),
        ({"OperatingSystem": "Docker Desktop"}, BRIDGE, "", Route("host.docker.internal")),
        ({"SecurityOptions": ["name=rootless"]}, BRIDGE, "", None),
        ({}, {"macvlan": {"Gateway": "192.0.2.1"}}, "", None),
        ({}, None, "", None),
        ({}, None, "outer.invalid", Route("outer.invalid")),
    ],
)
def test_the_route_from_a_container(daemon, networks, override, expected, tmp_path, monkeypatch):
    mounts = tmp_path / "mountinfo"
    line = f"9 8 8:1 /var/lib/docker/containers/{OWN_ID}/hostname /etc/hostname rw - ext4 /dev/a rw"
    mounts.write_text(line if networks else "")
    monkeypatch.setattr(route, "_MARKERS", [mounts])
    monkeypatch.setattr(route, "_MOUNTS", mounts)
    monkeypatch.setattr(route.socket, "gethostname", lambda: "here")
    monkeypatch.setenv("TESTCONTAINERS_HOST_OVERRIDE", override)
    client = SimpleNamespace(
        info=lambda: daemon,
        containers={OWN_ID: SimpleNamespace(attrs={"NetworkSettings": {"Networks": networks}})},
        networks={
            name: SimpleNamespace(attrs={"Driver": driver})
            for name, driver in [("dev", "bridge"), ("macvlan", "macvlan")]
        },
    )
    if expected is None:
        with pytest.raises(EngineUnavailable, match="--network host, or set TESTCONTAINERS_HOST"):
            route.find_route(client)
    else:
        assert route.find_route(client) == expected


def test_a_pull_shows_progress_and_an_error_that_comes_late(monkeypatch):
    def absent(image):
        raise docker.ImageNotFound(image)

    events = [
        {"status": "Downloading", "id": "a", "progressDetail": {"current": 1e6, "total": 9e6}},
        {"status": "Download complete", "id": "a", "progressDetail": {}},
    ]
    api = SimpleNamespace(pull=lambda *_, **__: events)
    client, lines = SimpleNamespace(images=SimpleNamespace(get=absent), api=api), []
    monkeypatch.setattr(docker, "_PROGRESS_SECONDS", 0)
    with progress_to(lines.append):
        assert docker.why_absent(client, "db:1", pull=True) is None
    assert lines == ["pulling db:1", "pulling db:1: 1 of 9 MB", "unpacking db:1: 9 of 9 MB"]
    events.append({"error": "no space left on device"})
    assert "no space left" in docker.why_absent(client, "db:1", pull=True)


def test_native_windows_says_so_in_one_line(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SystemExit, match="3"):
        main(["doctor"])
    assert capsys.readouterr().err.splitlines() == [
        "error: recallcheck does not run on native Windows; use WSL 2"
    ]


def test_a_client_below_the_floor_is_named(monkeypatch):
    monkeypatch.setattr(registry, "version", lambda name: "1.2.0")
    lack = registry.why_unusable(find_engine("qdrant"), ["qdrant-client"])
    assert lack.startswith("qdrant needs qdrant-client>=1.")


@pytest.mark.docker
def test_the_clients_proxies_stay_out_of_the_container(tmp_path, monkeypatch):
    proxies = {"default": {"httpProxy": "http://127.0.0.1:9", "httpsProxy": "http://127.0.0.1:9"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with serve(find_engine("chroma"), CONTAINER) as server:
        assert "proxy" not in server.host.execute(["env"]).lower()


@pytest.mark.docker
@pytest.mark.parametrize("races", [["panic: leader changed"], []])
def test_only_a_known_race_gets_another_start(races):
    script = (
        "[ -e /recallcheck/once ] && exec bash /opt/start.sh; touch /recallcheck/once;"
        " echo 'panic: leader changed'; seq 500; exit 134"
    )
    engine = find_engine("pgvector")
    recipe = replace(engine.container, command=["bash", "-c", script], start_races=races)
    serving = serve(replace(engine, container=recipe), CONTAINER)
    if races:
        with serving as server:
            assert server.outage() is None
    else:
        with pytest.raises(EngineUnavailable, match="panic: leader changed"), serving:
            pass


@pytest.mark.docker
@pytest.mark.parametrize("name", ["pgvector", "milvus", "chroma"])
def test_a_users_store_needs_no_client_of_ours(name):
    engine = find_engine(name)
    without = replace(engine, packages=["absent"], remote=replace(engine.remote, connect=None))
    with serve_for_store(without, CONTAINER) as server, server.private_url() as url:
        with closing(engine.connect(type(server.address)(url, engine.remote.schemes), 20)) as own:
            product, version = own.identify()
        assert (server.product, server.version) == (product, version or server.version)
        assert (url != server.address.url) == (name == "pgvector")
        server.host.pause()
        with pytest.raises(EngineUnavailable):
            server.probe(timeout=0.2)
        server.host.resume()
        assert server.outage() is None
    refusal = pytest.raises(EngineUnavailable, match=r"without a container .* needs absent")
    with refusal, serve_for_store(without, ServerOptions("embedded")):
        pass


@pytest.mark.docker
@pytest.mark.skipif(not Path("/var/run/docker.sock").exists(), reason="Docker is elsewhere")
def test_a_run_inside_a_container_with_the_socket_mounted():
    script = """
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine
from recallcheck.runtime.serve import serve
with serve(find_engine("pgvector"), ServerOptions("container")) as server:
    server.host.discard()
    server.start()
    print(server.address.host)
"""
    folders = {sys.prefix, sys.base_prefix, str(Path(__file__).parents[2])}
    volumes = [f"{folder}:{folder}:ro" for folder in folders]
    with docker.daemon() as client:
        network = client.networks.create(f"recallcheck-test-{secrets.token_hex(4)}")
        try:
            output = client.containers.run(
                "recallcheck/base:bookworm",
                [sys.executable, "-c", script],
                volumes=[*volumes, "/var/run/docker.sock:/var/run/docker.sock"],
                environment={"RECALLCHECK_PULL": os.environ["RECALLCHECK_PULL"]},
                hostname="devcontainer",
                network=network.name,
                use_config_proxy=False,
                remove=True,
            )
            assert output.decode().strip() == network.attrs["IPAM"]["Config"][0]["Gateway"]
        finally:
            network.remove()


@pytest.fixture
def hurriable():
    """Chroma starts soonest. Milvus's recipe has these two settings."""
    engine = find_engine("chroma")
    recipe = replace(engine.container, hurried_env={"HURRIED": "1"}, chown_data=True)
    return replace(engine, container=recipe)


def _is_hurried(server):
    return "HURRIED=1" in server.host.execute(["env"])


@pytest.mark.docker
def test_a_users_store_never_gets_a_hurried_server(hurriable):
    kept = bring_up(hurriable, CONTAINER)
    try:
        assert not _is_hurried(kept)
        with serve_for_store(hurriable, CONTAINER) as server:
            assert server.address.url == kept.address.url
        ledger = kept.lease.read()
        del ledger["hurried"]  # as a release that hurried every server left it
        (kept.lease.directory / "ledger.json").write_text(json.dumps(ledger))
        with serve_for_store(hurriable, CONTAINER) as server:
            assert server.address.url != kept.address.url
            assert not _is_hurried(server)
    finally:
        take_down(hurriable)


@pytest.mark.docker
def test_the_data_goes_to_the_next_images_user(hurriable):
    with serve(hurriable, CONTAINER) as server, docker.daemon() as client:
        assert _is_hurried(server)
        with closing(server.connect()) as connection:
            connection.create(Collection("old", 2, "l2", "native"), "by root")
        dockerfile = io.BytesIO(f"FROM {server.image}\nUSER 999:999".encode())
        image, _ = client.images.build(fileobj=dockerfile, rm=True)
        try:
            server.become(hurriable, image.id)
            assert server.host.execute(["id", "-u"]).strip() == "999"
            with closing(server.connect()) as connection:
                assert connection.label("old") == "by root"
                connection.create(Collection("new", 2, "l2", "native"), "by 999")
        finally:
            server.host.discard()
            image.remove()
