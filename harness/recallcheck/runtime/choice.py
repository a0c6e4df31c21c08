"""Which runtime to use for an engine, and why."""

import os
from dataclasses import dataclass, field

from recallcheck.driver.address import Address
from recallcheck.driver.engine import Engine, InProcess
from recallcheck.model import validation as valid
from recallcheck.model.errors import EngineUnavailable, InvalidInput
from recallcheck.runtime.versions import check_version, images_at, why_too_old

RUNTIMES = ("auto", "container", "embedded")
PULLS = ("missing", "never")


@dataclass(frozen=True)
class ServerOptions:
    """What the caller asked for."""

    runtime: str = "auto"
    url: str | None = field(default=None, repr=False)
    image: str | None = None
    pull: str | None = None
    version: str | None = None
    disposable: bool = False  # all that a user's store can reach may be destroyed

    def may_pull(self) -> bool:
        if self.pull is not None:
            return valid.choice(self.pull, "pull", PULLS) == "missing"
        default = os.environ.get("RECALLCHECK_PULL") or "missing"
        return valid.choice(default, "RECALLCHECK_PULL", PULLS) == "missing"

    def check(self, engine: Engine) -> None:
        """Raise InvalidInput for a wrong call, before anything is started."""
        valid.choice(self.runtime, "runtime", RUNTIMES)
        self.may_pull()
        if self.image is not None and (engine.container is None or self.runtime == "embedded"):
            raise InvalidInput(f"image is for containers, and {engine.name} would run embedded")
        if self.version is not None:
            if self.url is not None or self.image is not None:
                raise InvalidInput("--engine-version excludes --url and --image")
            check_version(engine, self.version, self.runtime)
        if self.url is None:
            return
        if engine.remote is not None:
            Address(self.url, engine.remote.schemes)
        elif not (isinstance(engine.embedded, InProcess) and engine.embedded.url_is_path):
            raise InvalidInput(f"{engine.name} has no server, so it takes no url")


@dataclass(frozen=True)
class Choice:
    runtime: str
    reason: str
    image: str | None = None


def choose(engine: Engine, options: ServerOptions) -> Choice:
    """The first runtime that is available. One that was asked for by name never falls back."""
    if engine.is_fake:
        return Choice("embedded", "a fake")
    if options.runtime == "embedded":
        return Choice("embedded", "as asked")
    try:
        return _container(engine, options)
    except EngineUnavailable as error:
        if options.runtime == "container" or options.image is not None:
            raise EngineUnavailable(f"{engine.name} cannot run in a container: {error}") from None
        return Choice("embedded", str(error))


def _container(engine: Engine, options: ServerOptions) -> Choice:
    if engine.container is None:
        raise EngineUnavailable("it has no image")
    from recallcheck.runtime import docker  # slow to import, and embedded needs none
    from recallcheck.runtime.route import find_route

    images, pull = engine.container.images, options.may_pull()
    if options.version is not None:
        if refusal := why_too_old(engine, options.version, embedded=False):
            raise EngineUnavailable(refusal)
        images = images_at(images, options.version)
    with docker.daemon() as client:
        find_route(client)  # before a pull, which would be in vain
        image = options.image or images.pinned
        absent = docker.why_absent(client, image, pull)
        if absent is None:
            return Choice("container", "as asked" if options.image else "the vendor's image", image)
        absent += "" if pull else " and pulling is off"
        if options.image is None and images.local is not None:
            if docker.why_absent(client, images.local, pull=False) is None:
                return Choice("container", absent, images.local)
            absent += f", and `nox -s images` has not built {images.local}"
    raise EngineUnavailable(absent)
