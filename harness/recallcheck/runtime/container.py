"""A server in a container, started through testcontainers, with its data on a named volume."""

import re
import secrets
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import IO

from docker import DockerClient
from docker.errors import NotFound
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from recallcheck.driver.engine import ContainerRecipe
from recallcheck.model.errors import EngineUnavailable
from recallcheck.runtime import docker
from recallcheck.runtime.lease import Lease
from recallcheck.runtime.remains import MOST_BYTES
from recallcheck.runtime.route import Route
from recallcheck.runtime.signals import uninterrupted

_LOG_LINES = 50_000  # a panic in Go prints the stack of every goroutine
_PANIC = re.compile(r"^panic: (.*\n?){1,6}", re.MULTILINE)
# By age, since the container's clock may not be ours. Docker's own archive has no such filter.
_ARCHIVE = 'exec tar -C "$0" --sparse --newer-mtime="$1 seconds ago" -cf - .'


@contextmanager
def _without_ryuk() -> Iterator[None]:
    """Ryuk needs a registry and listens on every interface. Leases do its job instead."""
    before = testcontainers_config.ryuk_disabled
    testcontainers_config.ryuk_disabled = True
    try:
        yield
    finally:
        testcontainers_config.ryuk_disabled = before


class ContainerHost:
    def __init__(
        self, recipe: ContainerRecipe, image: str, lease: Lease, port: int, password: str
    ) -> None:
        self._recipe, self._image, self._lease = recipe, image, lease
        self._port, self._password = port, password
        self._name: str = lease.read().get("container") or f"recallcheck-{secrets.token_hex(8)}"

    def launch(self) -> None:
        """Start the stopped container, or else a new one on the same volume."""
        with docker.daemon() as client, uninterrupted():
            try:
                client.containers.get(self._name).start()
            except NotFound:
                docker.remove_orphans(client)
                self._lease.record(container=self._name)
                labels = {} if self._lease.persistent else docker.owner_label()
                client.volumes.create(self._name, labels=labels)
                if self._recipe.chown_data:
                    self._chown_data(client)
                self._create()

    def _chown_data(self, client: DockerClient) -> None:
        """An image that ran as root may have written it."""
        if user := client.images.get(self._image).attrs["Config"].get("User"):
            path = self._recipe.data_path
            client.containers.run(
                self._image,
                entrypoint=["chown", "-R", user, path],
                user="0",
                name=self._name,  # which the lease records, in case this run is killed
                volumes=[f"{self._name}:{path}"],
                network_mode="none",
                remove=True,
            )

    def _create(self) -> None:
        recipe, ledger = self._recipe, self._lease.read()
        env = {**recipe.env, **recipe.hurried_env} if ledger.get("hurried") else recipe.env
        container = DockerContainer(
            self._image,
            name=self._name,
            env={key: value.format(password=self._password) for key, value in env.items()},
            volumes=[(self._name, recipe.data_path, "rw")],
        )
        route = Route(**ledger.get("route", {}))
        container.with_kwargs(
            init=True,  # a server that runs as pid 1 would ignore SIGTERM
            use_config_proxy=False,  # Milvus's parts would call each other through the proxy
            network=route.network,
        )
        container.image = self._image  # without any registry prefix: this one is known to be here
        if recipe.command is not None:
            container.with_command(list(recipe.command))
        # Docker would publish on every interface, and pick another port at each restart.
        container.ports[str(recipe.port)] = (route.bind, self._port)  # type: ignore[assignment]
        try:
            with _without_ryuk():
                container.start()
        finally:
            container.get_docker_client().client.close()

    def discard(self) -> None:
        with docker.daemon() as client:
            docker.stop(client, self._name)
            docker.remove(client, self._name, volume=False)

    def instance(self) -> str:
        with docker.daemon() as client:
            container = client.containers.get(self._name)
            return f"{container.id} {container.attrs['State']['StartedAt']}"

    def stop(self) -> None:
        with docker.daemon() as client:
            docker.stop(client, self._name)

    def kill(self) -> None:
        with docker.daemon() as client:
            container = client.containers.get(self._name)
            container.kill()
            container.wait()

    def pause(self) -> None:
        with docker.daemon() as client:
            if (container := client.containers.get(self._name)).status == "running":
                container.pause()

    def resume(self) -> None:
        with docker.daemon() as client:
            if (container := client.containers.get(self._name)).status == "paused":
                container.unpause()

    def running(self) -> bool:
        with docker.daemon() as client:
            try:
                return client.containers.get(self._name).status in ("running", "paused")
            except NotFound:
                return False

    def execute(self, argv: Sequence[str]) -> str:
        with docker.daemon() as client:
            status, output = client.containers.get(self._name).exec_run(list(argv))
        assert isinstance(output, bytes)
        if status != 0:
            raise EngineUnavailable(" ".join(output.decode(errors="replace").split())[:400])
        return output.decode(errors="replace")

    def files(self, since: float, gaps: list[str]) -> Iterator[tuple[str, IO[bytes]]]:
        """The plain files of its data that have changed since then, each with its name."""
        argv = ["sh", "-c", _ARCHIVE, self._recipe.data_path, str(int(time.time() - since) + 1)]
        with docker.daemon() as client, tempfile.TemporaryFile() as archive:
            _, chunks = client.containers.get(self._name).exec_run(argv, stderr=False, stream=True)
            with closing(chunks):  # type: ignore[type-var]
                for chunk in chunks:
                    archive.write(chunk)  # type: ignore[arg-type]
                    if archive.tell() > MOST_BYTES:
                        break
            archive.seek(0)
            try:
                with tarfile.open(fileobj=archive, mode="r:") as files:
                    members = [member for member in files if member.isfile()]
                    for member in members:
                        if (file := files.extractfile(member)) is not None:
                            yield member.name.removeprefix("./"), file
            except tarfile.TarError:
                gaps.append("the container's files are too large, or it has no GNU tar")

    def log_tail(self) -> str:
        """Of this launch. It ends just after a panic's message, and not among its stacks."""
        with docker.daemon() as client:
            container = client.containers.get(self._name)
            since = datetime.fromisoformat(container.attrs["State"]["StartedAt"]).timestamp()
            # StartedAt is noted a moment after the first lines may have been written.
            log = container.logs(since=max(1.0, since - 1), tail=_LOG_LINES)
        text: str = log.decode(errors="replace")
        panics = list(_PANIC.finditer(text))
        return text[: panics[-1].end()] if panics else text
