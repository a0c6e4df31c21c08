"""A divergence as a script that runs alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from textwrap import fill, indent
from typing import Any

from recallcheck.contract.scene import NOW, Scene
from recallcheck.contract.vectors import DIM
from recallcheck.fuzz.pools import VECTORS
from recallcheck.fuzz.read_steps import MOST_PAGES
from recallcheck.fuzz.targets import TargetSpec
from recallcheck.fuzz.trial import Code, Trial, call, literal
from recallcheck.hosting.command import Command

URL_VARIABLE = "RECALLCHECK_URL"

_MODULES = ("json", "os", "sys", "time")
_NAMES = {
    "copy": ("deepcopy",),
    "dataclasses": ("replace",),
    "datetime": ("UTC", "date", "datetime", "timedelta", "timezone"),
}
_OUR_NAMES = {
    "recallcheck": (
        "DeterministicEmbedder",
        "ManualClock",
        "Memory",
        "TableEmbedder",
        "open_store",
    ),
    "recallcheck.fuzz": ("sandbox",),
}
_ANY_TEXT = '''class Embedder(DeterministicEmbedder):
    """The store may embed texts of its own, too."""

    def embed(self, text):
        if text == "broken":
            return super().embed(text) * float("nan")
        return TABLE.embed(text) if text in VECTORS else super().embed(text)'''


def script(spec: TargetSpec, trial: Trial, notes: Sequence[str], attempts: int) -> str:
    """`notes` are printable lines with no secret in them. Each attempt is on a fresh store."""
    parts = [_function("calls(store, clock{box})", trial.lines, trial)]
    for name, source in reversed(functions(trial.scene).items()):  # `fields` is used by others
        if _uses(parts, rf"{name}\("):
            parts.insert(1, source)
    parts += [_ANY_TEXT] if spec.factory else []
    parts += [_function("main()", _main(spec, trial), trial), _entry(spec, attempts)]
    parts.insert(0, _table(trial))
    header = "\n".join(f"# {note}".rstrip() for note in notes)
    return f"{header}\n\n{_imports(parts)}\n\n" + "\n\n\n".join(parts) + "\n"


def _function(signature: str, lines: Sequence[str], trial: Trial) -> str:
    signature = signature.format(box=", box" if trial.needs_handles else "")
    return f"def {signature}:\n" + indent("\n".join(lines), "    ")


def _uses(parts: Sequence[str], pattern: str) -> bool:
    return any(re.search(rf"(?<![\w.]){pattern}", part) for part in parts)


def _imports(parts: Sequence[str]) -> str:
    def lines(modules: dict[str, Any]) -> list[str]:
        used = {m: [n for n in names if _uses(parts, rf"{n}[()]")] for m, names in modules.items()}
        return [f"from {m} import {', '.join(names)}" for m, names in used.items() if names]

    modules = [f"import {module}" for module in _MODULES if _uses(parts, rf"{module}\.")]
    return "\n".join([*modules, *lines(_NAMES), "", *lines(_OUR_NAMES)])


def _table(trial: Trial) -> str:
    rows = (f"    {literal(text)}: {literal(VECTORS[text])}," for text in trial.texts or ["east"])
    padded = f"{{text: v + [0] * ({DIM} - len(v)) for text, v in VECTORS.items()}}"
    return "\n".join(["VECTORS = {", *rows, "}", f"TABLE = TableEmbedder({padded})"])


def _main(spec: TargetSpec, trial: Trial) -> list[str]:
    server, factory = trial.scene.target.server, spec.factory
    keywords: dict[str, Any] = {"embedder": Code("TABLE"), "clock": Code("clock")}
    keywords["metric"] = trial.scene.metric
    if factory is None:
        keywords["view"] = spec.view
    else:
        keywords |= {"embedder": Code(f"Embedder({DIM})")}
        keywords["store_cmd" if isinstance(factory, Command) else "store"] = str(factory)
    if factory is not None and spec.server_options.disposable:
        keywords["disposable"] = True
    if spec.server_options.url is not None:
        keywords["url"] = Code(f"os.environ[{literal(URL_VARIABLE)}]")
    elif spec.server_options.image is not None:
        keywords["image"] = spec.server_options.image
    elif server is not None and not server.engine.is_fake:
        borrowed = server.runtime == "url"  # from `recallcheck up`
        keywords["runtime"] = spec.server_options.runtime if borrowed else server.runtime
    engine = [] if spec.engine is None else [spec.engine]
    if factory is None and "image" not in keywords and not trial.needs_handles:
        opening, arguments = call("with open_store", engine, keywords) + " as store", "store, clock"
    else:
        opening = call("with sandbox", engine, keywords) + " as box"
        arguments = "box.store, clock" + ", box" * trial.needs_handles
    return [f"clock = ManualClock({literal(NOW)})", f"{opening}:", f"    calls({arguments})"]


def _entry(spec: TargetSpec, attempts: int) -> str:
    lines = []
    if spec.server_options.url is not None:
        message = f"Set {URL_VARIABLE} to what was given as --url."
        lines += [f"if not os.environ.get({literal(URL_VARIABLE)}):"]
        lines += [f"    print({literal(message)}, file=sys.stderr)", "    sys.exit(2)"]
    if isinstance(spec.factory, Command):
        lines += [f"os.chdir({literal(spec.factory.folder)})  # where the command was run"]
    elif spec.factory is not None:
        folder = literal(str(Path.cwd()))
        lines += [f"sys.path.append({folder})  # where the store's imports were found"]
    if attempts > 1:
        lines += [f"for _ in range({attempts}):  # it does not diverge every time", "    main()"]
    else:
        lines += ["main()"]
    lines += ['print("No divergence.")']
    return 'if __name__ == "__main__":\n' + indent("\n".join(lines), "    ")


_FIXED = {
    "same": '''
def same(a, b):
    """Equal as JSON, where 1, 1.0 and True differ."""
    return json.dumps(a, sort_keys=True) == json.dumps(b, sort_keys=True)
''',
    "close": """
def close(got, expected, tolerance):
    return all(abs(a - b) <= tolerance * max(1, abs(b)) for a, b in zip(got, expected))
""",
    "conflicts": """
def conflicts(put):
    try:
        put()
    except Exception as error:
        if any("Conflict" in kind.__name__ for kind in type(error).__mro__):
            return True
        raise
    return False
""",
    "raises": """
def raises(call):
    try:
        call()
    except Exception:
        return True
    return False
""",
    "with_ids": """
def with_ids(memories, ids):
    assert len(set(ids)) == len(ids) == len(memories), ids
    return [replace(memory, memory_id=str(one)) for memory, one in zip(memories, ids)]
""",
    "each_once_among": """
def each_once_among(got, live):
    return len(set(fields(got))) == len(got) and set(fields(got)) <= set(fields(live))
""",
    "in_time_order": '''
def in_time_order(memories, newest_first):
    """Equal times may go by id in either direction."""
    by_id = sorted(memories, key=lambda memory: memory.memory_id)
    got = memories[::-1] if newest_first else memories
    return any(got == sorted(ids, key=lambda m: m.created_at) for ids in (by_id, by_id[::-1]))
''',
    "walk_pages": f"""
def walk_pages(recall_page, user, size, **order):
    got = []
    for number in range(1, {MOST_PAGES}):
        page = recall_page(user, number, size, **order)
        assert len(page) <= size, page
        got += page
        if len(page) < size:
            return got
    raise AssertionError("the pages never end")
""",
    "walk_cursor": f"""
def walk_cursor(recall_after, user, size, cursor=None, **order):
    got = []
    for _ in range({MOST_PAGES}):
        page = recall_after(user, cursor, size, **order)
        assert len(page.memories) <= size, page
        got += page.memories
        if (cursor := page.next_cursor) is None:
            return got
    raise AssertionError("the walk never ends")
""",
}


def functions(scene: Scene) -> dict[str, str]:
    """The sources of what a script's calls may use, by name. It gets those that it names."""
    kept = ["m.memory_id", "m.user_id", "m.content"]
    kept += ["m.created_at"] * scene.has("given_times")
    kept += ["m.session_id", "json.dumps(m.metadata, sort_keys=True)"] * scene.has("metadata")
    row = fill(", ".join(kept), 75, subsequent_indent=" " * 9)
    fields = f"""
def fields(memories):
    assert isinstance(memories, list | tuple), memories
    return [
        ({row})
        for m in memories
    ]
"""
    return {name: source.strip() for name, source in {"fields": fields, **_FIXED}.items()}
