"""Targets as the command line names them: `chroma:metric=l2,threshold=0.5`, or a factory."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from recallcheck.compare.records import folded
from recallcheck.driver.address import Address
from recallcheck.driver.engine import Engine
from recallcheck.driver.interface import Tuning
from recallcheck.hosting.command import Command, named_store, shown_store
from recallcheck.hosting.factory import Factory
from recallcheck.model import validation as valid
from recallcheck.model.errors import InvalidInput
from recallcheck.model.protocol import METRICS
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import find_engine

_COMMON = ("metric", "threshold", "image", "runtime", "url")
_METRIC_NAMES = {"ip": "dot", "innerproduct": "dot", "euclid": "l2", "euclidean": "l2"}
_LARGEST = 2**31 - 1


@dataclass(frozen=True)
class EngineSpec:
    name: str  # as typed, without credentials
    engine: Engine
    server_options: ServerOptions
    metric: str
    threshold: float | None  # in the engine's units
    parameters: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class StoreSpec:
    name: str
    factory: Factory | Command
    on: Engine | None
    server_options: ServerOptions
    call_timeout: float | None = None


Spec = EngineSpec | StoreSpec


def engine_spec(text: str, server_options: ServerOptions) -> EngineSpec:
    name, _, rest = text.partition(":")
    engine = find_engine(name.strip())
    given: dict[str, str] = {}
    for pair in filter(str.strip, rest.split(",")):
        key, _, value = (part.strip() for part in pair.partition("="))
        # No message quotes a setting that is not understood: it may be part of a password.
        if not re.fullmatch(r"\w+", key) or not value:
            raise InvalidInput(
                f"the settings after {engine.name}: must be NAME=VALUE pairs with commas between. "
                "In a URL, write a comma as %2C"
            )
        if folded(key) in map(folded, given):
            raise InvalidInput(f"{engine.name} has the setting {key} twice")
        given[key.lower() if key.lower() in _COMMON else key] = value
    image, url = given.get("image"), given.get("url")
    if url is not None and (image is not None or engine.remote is None):
        raise InvalidInput(f"{engine.name} takes no url {'with an image' if image else 'here'}")
    runtime = given.get("runtime", "container" if image else server_options.runtime)
    server_options = replace(server_options, runtime=runtime, image=image, url=url)
    server_options.check(engine)
    shown = dict(given)
    if url is not None and engine.remote is not None:
        shown["url"] = repr(Address(url, engine.remote.schemes))
    label = ",".join(f"{key}={value}" for key, value in shown.items())
    metric = folded(given.get("metric", "cosine"))
    return EngineSpec(
        name=f"{engine.name}:{label}" if label else engine.name,
        engine=engine,
        server_options=server_options,
        metric=valid.choice(_METRIC_NAMES.get(metric, metric), "metric", METRICS),
        threshold=_finite(given["threshold"]) if "threshold" in given else None,
        parameters={key: value for key, value in given.items() if key not in _COMMON},
    )


def _finite(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise InvalidInput(f"threshold must be a finite number; got {text!r:.60}")


def store_spec(
    text: str,
    on: str | None,
    server_options: ServerOptions,
    call_timeout: float | None = None,
    is_command: bool = False,
) -> StoreSpec:
    factory = named_store(text, is_command)
    factory.load()
    engine = None if on is None else find_engine(on)
    if engine is not None:
        server_options.check(engine)
    return StoreSpec(shown_store(text, is_command), factory, engine, server_options, call_timeout)


def named_apart(specs: Sequence[Spec]) -> list[Spec]:
    counts: Counter[str] = Counter()
    named = []
    for spec in specs:
        counts[spec.name] += 1
        count = counts[spec.name]
        named.append(replace(spec, name=f"{spec.name}#{count}") if count > 1 else spec)
    return named


def fit_parameters(given: Mapping[str, str], tuning: Tuning, product: str) -> dict[str, int | str]:
    """The parameters by their own names. One that would have no effect is refused."""
    names = {folded(name): name for name in tuning.parameters}
    settings: dict[str, int | str] = {}
    for key, value in given.items():
        if (name := names.get(folded(key))) is None:
            known = ", ".join([*_COMMON, *tuning.parameters])
            raise InvalidInput(f"{product} has no setting {key}; it takes {known}")
        if choices := tuning.parameters[name].choices:
            spelt = {folded(choice): choice for choice in choices}.get(folded(value), value)
            settings[name] = valid.choice(spelt, name, choices)
        elif re.fullmatch(r"[0-9]{1,10}", value) and int(value) <= _LARGEST:
            settings[name] = int(value)
        else:
            raise InvalidInput(f"{name} must be a whole number; got {value!r:.60}")
    in_effect = with_defaults(settings, tuning)
    if idle := [name for name in settings if name not in in_effect]:
        needed = " or ".join(tuning.parameters[idle[0]].indexes)
        raise InvalidInput(f"{idle[0]} has no effect on {product} without index={needed}")
    return settings


def with_defaults(settings: Mapping[str, int | str], tuning: Tuning) -> dict[str, int | str]:
    """What is in effect: the settings and the native view's defaults that suit the index."""
    values = {name: settings.get(name, known.default) for name, known in tuning.parameters.items()}
    return {
        name: value
        for name, value in values.items()
        if value is not None
        and (not (suits := tuning.parameters[name].indexes) or values["index"] in suits)
    }
