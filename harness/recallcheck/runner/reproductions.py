"""A fault as a short pytest file, which fails until the store is mended. It also runs alone."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

from recallcheck.hosting.command import Command
from recallcheck.hosting.service import Service
from recallcheck.programs.printing import Code, call, literal
from recallcheck.results.evidence import Harm
from recallcheck.results.findings import Finding
from recallcheck.results.run import Results
from recallcheck.runner.out import Files, clear
from recallcheck.runner.plan import NO_ENGINE, Plan
from recallcheck.runtime.registry import find_engine
from recallcheck.targets.spec import TargetSpec

URL_VARIABLE = "RECALLCHECK_URL"

_DISPOSABLE = "RECALLCHECK_DISPOSABLE"
_FOLDER = "harms"
_START = "# Found by `recallcheck run`, and written to "
_LONGEST_NAME = 50


def variables_of(spec: TargetSpec) -> list[str]:
    """What a test reads from the environment, so that it holds no secret."""
    variables = [URL_VARIABLE] if spec.server_options.url else []
    if isinstance(spec.factory, Command):
        variables += [word.variable for word in spec.factory.words if word.value]
    if isinstance(spec.factory, Service):
        variables += spec.factory.file.variables
    return variables


def reproduction(
    spec: TargetSpec,
    runtime: str | None,
    notes: Sequence[str],
    source: Sequence[str],
    fail_on: str = "harm",
    attempts: int = 1,
) -> str:
    """`notes` are printable lines with no secret in them. `runtime` is the one that was used."""
    lines = list(source)
    if attempts > 1:
        lines = [f"for _ in range({attempts}):  # it does not show every time", _indented(lines)]
    opening = call(
        "with replay", [spec.engine] if spec.engine else [], _where(spec, runtime, fail_on)
    )
    body = [*opening[:-1], f"{opening[-1]} as store:", _indented(lines)]
    parts = ["def test_it_is_mended():", _indented([*_setting(spec), *body])]
    parts += ["", "", 'if __name__ == "__main__":', "    test_it_is_mended()"]
    code = "\n".join([*parts, '    print("No divergence.")'])
    if variables := variables_of(spec):
        notes = [*notes, "", f"Set {', '.join(variables)} to run it."]
    if spec.server_options.disposable and spec.factory:
        notes = [*notes, "", f"Set {_DISPOSABLE}=1 if all that the store reaches may be destroyed."]
    header = [f"# {note}".rstrip() for note in notes]
    return "\n".join([*header, "", *_imports(code), "", "", code, ""])


def _indented(lines: Sequence[str]) -> str:
    return indent("\n".join(lines), "    ")


def _where(spec: TargetSpec, runtime: str | None, fail_on: str) -> dict[str, object]:
    options, factory, where = spec.server_options, spec.factory, dict[str, object]()
    if factory is None:
        where["view"] = spec.view
    elif isinstance(factory, Service):
        where["service"] = str(factory)
    else:
        where["store_cmd" if isinstance(factory, Command) else "store"] = str(factory)
    if options.url is not None:
        where["url"] = Code(f"os.environ[{literal(URL_VARIABLE)}]")
    elif options.image is not None:
        where["image"] = options.image
    elif spec.engine is not None and not find_engine(spec.engine).is_fake:
        # A server of `recallcheck up` is reached by URL, and may be gone by then.
        where["runtime"] = options.runtime if runtime in ("url", None) else runtime
    others = {"version": options.version, "call_timeout": spec.call_timeout}
    where |= {name: value for name, value in others.items() if value is not None}
    if options.disposable and factory:  # the file outlives that word, and may meet other data
        where["disposable"] = Code(f'os.environ.get({literal(_DISPOSABLE)}) == "1"')
    return where | ({"fail_on": fail_on} if fail_on != "harm" else {})


def _setting(spec: TargetSpec) -> list[str]:
    if isinstance(spec.factory, Service):
        return []
    if isinstance(spec.factory, Command):
        return [f"os.chdir({literal(spec.factory.folder)})  # where the command was run"]
    folder = literal(str(Path.cwd()))
    return [f"sys.path.append({folder})  # for the store's own imports"] if spec.factory else []


def _imports(code: str) -> Iterator[str]:
    modules = [f"import {name}" for name in ("os", "sys") if re.search(rf"\b{name}\.", code)]
    has_times = re.search(r"\bat\(", code)
    modules += ["from datetime import datetime"] if has_times else []
    yield from [*modules, ""] if modules else []
    yield from ["from recallcheck import Memory"] if "Memory(" in code else []
    yield "from recallcheck.fuzz import replay"
    yield from ["", "at = datetime.fromisoformat"] if has_times else []


def _files(names: Sequence[str]) -> Files:
    """A test has its own name in its header, so a copy under another name is the user's."""
    return {f"{_FOLDER}/{name}": re.escape(f"{_START}{name}.") for name in names}


def write_reproductions(plan: Plan, results: Results, out: Path) -> list[Path]:
    """One for each harm of a user's store. Those of an earlier run are removed.

    No name starts with `test_`, or a bare `pytest` in the user's project would collect it.
    """
    folder, written = out / _FOLDER, list[Path]()
    clear(out, _files([path.name for path in folder.glob("*.py") if "*" not in path.name]))
    for target in results.targets:
        if target.view != "custom" or plan.store is None:
            continue
        engine = None if target.engine == NO_ENGINE else target.engine
        factory = plan.factory()
        spec = TargetSpec(engine, "custom", plan.server_options, factory, plan.call_timeout)
        for finding in target.findings:
            if finding.example.fails(plan.fail_on) and finding.harm is not Harm.CONVENTION:
                path = _free_path(folder, finding)
                notes = [f"{_START[2:]}{path.name}.", *_notes(finding)]
                folder.mkdir(exist_ok=True)
                source, fail_on = _source(plan, finding), "harm" if finding.harm.gates else "risk"
                path.write_text(reproduction(spec, target.runtime, notes, source, fail_on))
                written.append(path)
    return written


def _free_path(folder: Path, finding: Finding) -> Path:
    words = f"{finding.harm} {finding.example.cause or finding.example.anomaly}"
    stem = re.sub(r"\W+", "_", words, flags=re.ASCII)[:_LONGEST_NAME]
    path, number = folder / f"{stem}.py", 1
    while path.is_symlink() or path.exists():
        path = folder / f"{stem}_{(number := number + 1)}.py"
    return path


def _notes(finding: Finding) -> list[str]:
    lines = ["", f"{finding.harm}: {finding.words.title}", *filter(None, [finding.words.fix])]
    lines += ["", "Give this file's path to pytest. It fails until the store is mended."]
    return [re.sub(r"[^ -~]", "?", line) for line in lines]


def _source(plan: Plan, finding: Finding) -> list[str]:
    for check in finding.example, *finding.checks:
        if check.source and check.harm is finding.harm:
            return check.source
    return call("store.check", [finding.example.id], {"seed": plan.seed, "tier": plan.tier})
