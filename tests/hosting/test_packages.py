import importlib
import sys
from importlib.metadata import version

import pytest

from recallcheck.hosting.packages import packages_of


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("acme")]:
        del sys.modules[name]


def install(site, name, file, code="", requires=()):
    (site / file).parent.mkdir(exist_ok=True)
    (site / file).write_text(code)
    (info := site / f"{name}-1.2.dist-info").mkdir()
    (info / "RECORD").write_text(f"{file},,\n")
    needs = "".join(f"Requires-Dist: {one}\n" for one in requires)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.2\n{needs}\nVersion: prose\n")


def test_a_store_is_built_on_what_it_imports_and_not_on_what_we_do(site):
    needs = ["PsUtil>=1", "acme-unused", "pytest; extra == 'test'"]
    install(site, "Acme_DB", "acme/db.py", "import acme_plugin", needs)
    install(site, "acme_plugin", "acme_plugin.py")
    install(site, "acme_unused", "acme/unused.py")
    install(site, "acme_damaged", "acme_damaged.py")
    (site / "acme_damaged-1.2.dist-info" / "METADATA").write_bytes(b"\xff")
    (site / "acme_own.py").write_text("import numpy.linalg\nimport acme_damaged")
    (site / "acme_app.py").write_text("import acme_own\ndef search():\n    from acme import db")
    for name in "numpy.linalg", "psutil", "msgspec":
        importlib.import_module(name)
    before = set(sys.modules) - {"msgspec"}  # as if we had come to import it only later
    app = importlib.import_module("acme_app")
    assert packages_of("acme_app", before) == {"numpy": version("numpy")}
    app.search()
    ours = {name: version(name) for name in ("numpy", "psutil")}
    assert packages_of("acme_app", before) == {"acme-db": "1.2", "acme-plugin": "1.2", **ours}
