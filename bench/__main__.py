"""`python -m bench [WORD...]` measures the figures whose names hold any of the words."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from bench import calls, commands
from bench.timing import Pair
from recallcheck.runtime.choice import ServerOptions
from recallcheck.runtime.registry import DEFAULT_ENGINES, find_engine
from recallcheck.runtime.serve import serve
from recallcheck.runtime.server import Server

# A name, its target, and what measures it: both sides and the product, or why it cannot be.
Figure = tuple[str, float, Callable[[], tuple[Pair | None, str]]]


class _Servers:
    """One at a time, which stays up for the next figure on the same engine."""

    def __init__(self, urls: Mapping[str, str]) -> None:
        self._urls, self._stack = urls, ExitStack()
        self._server: Server | None = None

    def on(
        self, engine: str, measure: Callable[[Server], Pair], needs_server: bool = False
    ) -> tuple[Pair | None, str]:
        if (server := self._server) is None or server.engine.name != engine:
            self.close()
            serving = serve(find_engine(engine), ServerOptions(url=self._urls.get(engine)))
            server = self._server = self._stack.enter_context(serving)
        with closing(server.connect()) as connection:
            if needs_server and connection.tuning.reimplementation:
                return None, f"{server.product} is not the server"
        return measure(server), f"{server.product} {server.version}, {server.runtime}"

    def close(self) -> None:
        self._server = None
        self._stack.close()


def _figures(peer: Path, released: Path, servers: _Servers) -> Iterator[Figure]:
    """Those that need none of our servers come first, so that none runs beside them."""

    def alone(measure: Callable[..., Pair], *arguments: object) -> Callable[[], tuple[Pair, str]]:
        return lambda: (measure(*arguments), "")

    yield "smoke_slow_store", 0.08, alone(commands.slow_store, released, "--tier", "smoke")
    yield "first_leak_slow_store", 0.03, alone(commands.first_leak, released)
    yield "slow_store_4_jobs", 0.4, alone(commands.slow_store, released, "--jobs", "4")
    for name, where in ("embedded", ["--runtime", "embedded"]), ("containers", []):
        yield f"run_{name}", 1.1, alone(commands.run_time, released, *where)
        yield f"run_{name}_memory", 1.1, alone(commands.run_memory, released, *where)
    yield "four_engines_in_parallel", 0.65, alone(commands.parallel)
    yield "one_check_pgvector", 3.0, alone(commands.one_check)
    yield "reference_top_10", 1.5, alone(calls.reference)
    yield "help", 1.0, alone(commands.start_up)
    quick = partial(commands.beside_peer, tier="quick", peer_python=peer)
    smoke = partial(quick, tier="smoke")
    yield "quick_tier_memory", 1.0, partial(servers.on, "memory", quick)
    for engine in DEFAULT_ENGINES:
        on = partial(servers.on, engine)
        if target := {"chroma": 1.0, "pgvector": 0.6}.get(engine):
            yield f"smoke_{engine}", target, partial(on, smoke)
        yield f"search_{engine}", 3.0 if engine == "chroma" else 1.5, partial(on, calls.search)
        if engine == "pgvector":
            yield "range_pgvector", 2.0, partial(on, calls.selective_range)
        yield f"insert_{engine}", 1.25, partial(on, calls.insert)
        yield f"walk_{engine}", 12.0, partial(on, calls.walk, True)
        if engine == "chroma":
            yield "crowd_chroma", 1.0, partial(on, calls.crowd_beside_the_client)
        else:
            yield f"crowd_{engine}", 2.0, partial(on, calls.crowd, True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--peer", type=Path, required=True, help="a Python with langchain-tests")
    parser.add_argument("--released", type=Path, required=True, help="a Python with the release")
    parser.add_argument("--out", type=Path, default=Path("bench.json"))
    parser.add_argument("--url", nargs=2, action="append", default=[], metavar=("ENGINE", "URL"))
    asked = parser.parse_args()
    if dict(asked.url).keys() - set(DEFAULT_ENGINES):
        parser.error(f"--url takes one of {', '.join(DEFAULT_ENGINES)}, and then its URL")
    with closing(_Servers(dict(asked.url))) as servers:
        chosen = [
            figure
            for figure in _figures(asked.peer.absolute(), asked.released.absolute(), servers)
            if any(word in figure[0] for word in asked.words or [""])
        ]
        if not chosen:
            parser.error(f"no figure's name holds any of {asked.words}")
        return _measure(chosen, asked.out)


def _measure(figures: Sequence[Figure], out: Path) -> int:
    """A command that fails costs its own figure and the exit status, and not the other figures."""
    rows, status = [], 0
    for name, target, measure in figures:
        try:
            pair, on = measure()
        except commands.Failed as error:
            pair, on, status = None, str(error), 1
        if pair is None:
            print(f"{name:<27} NOT RUN: {on}", flush=True)
            continue
        ratio = float(f"{pair.ours / pair.beside:.3g}")
        rows.append({"name": name, "ratio": ratio, "target": target, **vars(pair), "on": on})
        out.write_text(json.dumps(rows, indent=1) + "\n")
        verdict = "met" if pair.ours / pair.beside <= target else "MISSED"
        both = f"{pair.ours:.4g} {pair.unit} beside {pair.beside:.4g} {pair.unit}"
        print(f"{name:<27} {ratio:>6}x  target {target}x  {verdict:<6}  {both}  {on}", flush=True)
    return status


sys.exit(main())
