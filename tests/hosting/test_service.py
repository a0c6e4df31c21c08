"""--service: real MCP and HTTP servers, files that are wrong, and servers that misbehave."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from recallcheck import DeterministicEmbedder, InvalidInput, ManualClock
from recallcheck.contract.checks import all_checks
from recallcheck.contract.judge import Judge
from recallcheck.fuzz import sandbox
from recallcheck.hosting.command import ErrorResponse, Refusal
from recallcheck.hosting.pipe import CommandFailed
from recallcheck.hosting.service import Service
from recallcheck.runtime.scratch import NotDisposable
from recallcheck.runtime.server import free_port
from recallcheck.targets.custom import CustomTarget, UnusableStore
from running import alive, wait_until

CHECKS = {check.id.removeprefix("recall."): check for check in all_checks("quick")}

# FAULT is run for the text "now", and at the start if it begins with "0;".
SERVER = """
import atexit, json, os, signal, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

way, fault = sys.argv[1], os.environ.get("FAULT", "")
print(os.getpid(), file=open("pids", "a"), flush=True)
print("the last words", os.environ.get("KEY"), file=sys.stderr, flush=True)
if fault.startswith("0;"):
    exec(fault)
path = os.path.join(os.environ.get("DATA", "."), "facts.json")
facts = json.load(open(path)) if os.path.exists(path) else {}
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
if fault != "forgets":  # only as it ends, so it must be stopped gently
    atexit.register(lambda: (time.sleep(0.1), json.dump(facts, open(path, "w"))))

def add(user: str, text: str) -> str:
    if text == "now":
        exec(fault)
    facts.setdefault(user, []).append(text)
    return "Noted."

def find(user: str, query: str) -> str:
    users = [one for one in facts if one == user or fault == "leaks"]
    return "I know this: " + " ".join(text for one in users for text in facts[one])

def erase(user: str) -> str:
    facts.pop(user, None)
    return "Gone."

class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        seen = [self.command, self.path, body, self.headers["Authorization"]]
        print(json.dumps(seen), file=open("requests", "a"), flush=True)
        tool = {"PUT": add, "POST": find, "DELETE": erase}[self.command]
        try:
            status, said = 200, tool(unquote(self.path.split("/")[2]), *list(body.values())[:1])
        except Exception as error:
            status, said = 422 if isinstance(error, ValueError) else 500, str(error)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(said.encode())
        while body.get("text") == "flood":
            self.wfile.write(b"x" * 2**20)
    do_PUT = do_POST = do_DELETE = answer

ThreadingHTTPServer.handle_error = lambda *_: None

if way == "http":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever(0.05)
from mcp.server.mcpserver import MCPServer
server = MCPServer("notes")
for tool in add, find, erase:
    server.tool()(tool)
server.run(way, **{"port": int(port) for port in sys.argv[2:]})
"""
TOOLS = """
[remember]
tool = "add"
arguments = { user = "{user_id}", text = "{text}" }
[recall]
tool = "find"
arguments = { user = "{user_id}", query = "{query}" }
[forget_user]
tool = "erase"
arguments = { user = "{user_id}" }
"""
REQUESTS = """
[remember]
request = "PUT /users/{user_id}"
json = { text = "{text}" }
[recall]
request = "POST /users/{user_id}"
json = { query = "{query}" }
[forget_user]
request = "DELETE /users/{user_id}"
"""
START = f'command = [{json.dumps(sys.executable)}, "server.py", '
ENV = '[env]\nDATA = "{directory}"\n'
FILES = {
    "stdio": START + '"stdio"]\n' + ENV + TOOLS,
    "streamable": START
    + '"streamable-http", "{port}"]\nurl = "http://127.0.0.1:{port}/mcp"\n'
    + (ENV + TOOLS),
    "http": START + '"http", "{port}"]\nurl = "http://127.0.0.1:{port}"\n' + ENV + REQUESTS,
}
SLOW = pytest.mark.slow


@pytest.fixture
def write(tmp_path):
    """Writes a service file. No server that the test started may be left at its end."""
    (tmp_path / "server.py").write_text(SERVER)

    def write(way="http", *changes, fault=""):
        text = FILES.get(way, way).replace("[env]\n", f"[env]\nFAULT = {json.dumps(fault)}\n")
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "memory.toml").write_text(text)
        return tmp_path / "memory.toml"

    yield write
    assert not any(map(alive, servers(tmp_path)))


def lines(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def servers(folder):
    return [psutil.Process(pid) for pid in lines(folder / "pids") if psutil.pid_exists(pid)]


def target_of(path, **options):
    return closing(CustomTarget(Service.parse(path), **options))


def outcomes(target, *names):
    return [Judge(target).verdict_of(CHECKS[name]).outcome for name in names]


@contextmanager
def store_of(path):
    where = {"service": path, "disposable": True}
    with sandbox(embedder=DeterministicEmbedder(8), clock=ManualClock(), **where) as box:
        yield box.store


@pytest.fixture
def running(write, tmp_path):
    """The port of a server that no run started."""
    port = free_port()
    with subprocess.Popen([sys.executable, "server.py", "http", str(port)], cwd=tmp_path) as server:
        try:
            wait_until(psutil.Process(server.pid).net_connections, 20)
            yield port
        finally:
            server.kill()


EMBEDS = """
def add(user, text, add=add):
    import urllib.request
    request = urllib.request.Request(os.environ["EMBED"], json.dumps({"input": text}).encode())
    try:
        assert json.load(urllib.request.urlopen(request))["data"]
    except Exception:
        return "Noted." if fault == "swallows" else 1 / 0
    return add(user, text)

class Handler"""


@pytest.mark.parametrize(("fault", "outcome"), [("", "passed"), ("swallows", "failed")])
def test_its_provider_can_fail(write, tmp_path, fault, outcome):
    path = write("http", ("[env]\n", '[env]\nEMBED = "{provider_url}/embeddings"\n'), fault=fault)
    (tmp_path / "server.py").write_text(SERVER.replace("\nclass Handler", EMBEDS))
    with target_of(path) as target:
        assert outcomes(target, "outages.a_failure_is_not_swallowed") == [outcome]


def test_a_sound_server_fails_nothing_and_is_restarted_only_to_reopen(write, tmp_path):
    with target_of(write()) as target:
        starts = len(lines(tmp_path / "pids"))
        names = "users_are_apart", "awkward_users_are_apart", "another_handle_recalls_it"
        assert set(outcomes(target, *names, "erasing_spares_other_users")) == {"passed"}
        assert len(lines(tmp_path / "pids")) == starts
        assert outcomes(target, "it_survives_a_reopen") == ["passed"]
        assert len(lines(tmp_path / "pids")) > starts
        names = "it_survives_a_new_process", "scopes_are_apart"
        assert set(outcomes(target, *names)) == {"unsupported"}


@SLOW
@pytest.mark.parametrize(("way", "second"), [("stdio", "unsupported"), ("streamable", "passed")])
def test_mcp_is_spoken_on_both_transports(write, way, second):
    path = write(way, fault="0; print('a banner', flush=True); fault = '1 / 0'")
    with target_of(path, disposable=True) as target:
        names = "erasing_removes_a_users_facts", "users_are_apart", "another_handle_recalls_it"
        assert outcomes(target, *names) == ["passed", "passed", second]


@SLOW
def test_a_server_that_loses_its_data_at_a_restart_fails_and_is_sent_no_erasure(write, tmp_path):
    with target_of(write(fault="forgets")) as target:
        assert outcomes(target, "it_survives_a_reopen") == ["failed"]
        assert "--disposable" in target.lacks("forget_user")


def test_a_server_that_ignores_its_directory_is_refused_before_any_erasure(write, tmp_path):
    path = write("http", ("DATA", "MISSPELT"))
    with pytest.raises(NotDisposable, match="read from a second one"), target_of(path):
        pass
    assert {request[0] for request in lines(tmp_path / "requests")} == {"PUT", "POST"}


def test_a_running_server_is_sent_nothing_unless_it_is_disposable(write, running, tmp_path):
    path = write(f'url = "http://127.0.0.1:{running}"\n{REQUESTS}')
    with pytest.raises(NotDisposable, match="did not start this server"), target_of(path):
        pass
    assert lines(tmp_path / "requests") == []
    with target_of(path, disposable=True) as target:
        names = "users_are_apart", "it_survives_a_reopen", "it_survives_a_new_process"
        assert outcomes(target, *names) == ["passed", "unsupported", "unsupported"]


def test_a_stranger_at_a_fixed_port_is_not_taken_for_our_server(write, running, tmp_path):
    path = write("http", ("{port}", str(running)))
    with pytest.raises(UnusableStore, match="already listens"), target_of(path):
        pass
    assert lines(tmp_path / "requests") == []


def test_values_go_in_as_data(write, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    headers = '[headers]\nAuthorization = "Bearer ${TOKEN}"\n[remember]'
    body = '"{text}", as = ["{{text}}", 1] }'
    text = '"}\n{user_id} ${TOKEN}'
    with store_of(write("http", ("[remember]", headers), ('"{text}" }', body))) as store:
        store.remember("a/b?c#", text)
        store.forget_user("..")
    assert lines(tmp_path / "requests") == [
        [
            "PUT",
            "/users/a%2Fb%3Fc%23",
            {"text": text, "as": ["{text}", 1]},
            "Bearer hunter2-hunter2",
        ],
        ["DELETE", "/users/%2E%2E", {}, "Bearer hunter2-hunter2"],
    ]


def test_the_templates_say_whether_there_are_users_and_scopes(write):
    with target_of(
        write(
            "http", ("{user_id}", "{agent_id}"), ("DELETE /users/{agent_id}", "DELETE /users/main")
        ),
        disposable=True,
    ) as target:
        assert not target.traits.users
        assert target.scopes == {"remember": {"agent_id"}, "recall": {"agent_id"}}
        assert outcomes(target, "users_are_apart", "scopes_are_apart") == ["unsupported", "passed"]


@pytest.mark.parametrize(
    ("way", "raised", "kind", "said"),
    [
        ("http", "ValueError", Refusal, r"status 422: no \*\*\*"),
        ("http", "OSError", ErrorResponse, r"status 500: no \*\*\*"),
        pytest.param("stdio", "ValueError", Refusal, "isError", marks=SLOW),
    ],
)
def test_an_error_is_an_exception_with_no_secret(write, monkeypatch, way, raised, kind, said):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    fault = f"raise {raised}('no ' + os.environ['KEY'])"
    with store_of(write(way, ("DATA =", 'KEY = "${TOKEN}"\nDATA ='), fault=fault)) as store:
        with pytest.raises(ErrorResponse, match=said) as caught:
            store.remember("ann", "now")
        assert caught.type is kind
        store.remember("ann", "later")


@pytest.mark.parametrize(
    ("way", "fault", "text", "said"),
    [
        ("http", "os._exit(7)", "now", "ended with status 7"),
        ("http", "", "flood", "floods"),
        pytest.param("stdio", "os._exit(7)", "now", "ended with status 7", marks=SLOW),
        pytest.param("streamable", "os._exit(7)", "now", "ended with status 7", marks=SLOW),
    ],
)
def test_a_failure_is_one_error_with_the_log(write, monkeypatch, way, fault, text, said):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    with store_of(write(way, ("DATA =", 'KEY = "${TOKEN}"\nDATA ='), fault=fault)) as store:
        with pytest.raises(CommandFailed, match=rf"(?s){said}.*the last words \*\*\*") as first:
            store.remember("ann", text)
        with pytest.raises(CommandFailed) as second:
            store.recall("ann", "what?")
        assert str(second.value) == str(first.value)


@pytest.mark.parametrize(
    ("way", "fault", "seconds", "said"),
    [
        ("http", "0; sys.exit(4)", 30, "(?s)ended with status 4.*the last words"),
        ("stdio", "0; sys.exit(4)", 30, "(?s)ended with status 4.*the last words"),
        ("http", "0; time.sleep(60)", 1, "(?s)hangs.*the last words"),
        ("stdio", "0; time.sleep(60)", 1, "(?s)hangs.*the last words"),
        ("stdio", "0; [print('y') for _ in iter(int, 1)]", 30, "floods"),
    ],
)
def test_a_server_that_does_not_start_is_one_error(write, way, fault, seconds, said):
    path = write(way, fault=fault)
    with pytest.raises(UnusableStore, match=said), target_of(path, call_timeout=seconds):
        pass


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("command =", "comand =", "no key 'comand'.*Did you mean command"),
        ("json = { text", "body = { text", r"\[remember\] takes no key 'body'"),
        ("json = { text", "arguments = { text", "takes json and not arguments"),
        ("{query}", "{qeury}", r"\[recall\] takes no placeholder '{qeury}'"),
        ("{query}", "{text}", r"\[recall\] takes no placeholder '{text}'"),
        ("{directory}", "{user_id}", r"\[env\] takes no placeholder '{user_id}'"),
        ("{directory}", "${NOT_SET}", "NOT_SET is not set"),
        ('"{text}"', '"text"', "never sends {text}"),
        ('"{query}"', "2020-01-01", "JSON cannot carry"),
        ("PUT /users", "/users", "must be like"),
        ("http://127", "127", "url must be like"),
        ('"http", "{port}"', '"http"', "neither command nor"),
        (sys.executable, "no-such-program", "'no-such-program', which is no program"),
        ("[recall]", "[recall", "is not TOML"),
        ("[recall]", "[traits]\nsetle = 1\n[recall]", "'setle' is not a trait"),
        ("[recall]", '[traits]\nsettle = "1"\n[recall]', "settle"),
        ("[recall]", '[headers]\n"a b" = "c"\n[recall]', r"'a b' in \[headers\]"),
    ],
)
def test_a_wrong_file_gets_one_line(write, old, new, said):
    with pytest.raises(InvalidInput, match=said) as caught:
        Service.parse(write("http", (old, new)))
    assert "memory.toml" in str(caught.value)
    assert "\n" not in str(caught.value)


@SLOW
def test_a_wrong_tool_is_a_wrong_call(write, runner):
    run = runner("--service", write("stdio", ('"find"', '"fnd"')), "-k", "recall.users_are_apart")
    assert run.status == 2
    assert "no tool 'fnd'; its tools are add, find, erase. Did you mean find?" in run.output


@SLOW
def test_a_misspelt_argument_is_not_left_for_the_server_to_ignore(write):
    path = write("stdio", ('query = "', 'qery = "'))
    with pytest.raises(InvalidInput, match="find has no argument 'qery'"), target_of(path):
        pass


@SLOW
def test_a_leak_comes_with_a_command_and_a_test_that_fails_until_it_is_mended(write, runner):
    write(fault="leaks")
    run = runner("--service", "memory.toml", "-k", "recall.users_are_apart")
    assert run.status == 1
    assert "recallcheck run --service memory.toml" in run.output
    (test,) = runner.folder.glob("out0/harms/leak*.py")
    command = [sys.executable, test]
    assert b"none of theirs" in subprocess.run(command, capture_output=True).stderr
    write()
    assert subprocess.run(command).returncode == 0


@SLOW
def test_ctrl_c_leaves_no_server(write, runner, tmp_path):
    run = runner.start("--service", write(fault="0; time.sleep(60)"))
    wait_until(lambda: servers(tmp_path), 60)
    os.killpg(run.pid, signal.SIGINT)
    run.wait(30)


HOLDER = """
from contextlib import AsyncExitStack
from mcp import Client
from mcp.server.mcpserver import MCPServer

class Layer:
    async def remember(self, user_id, text):
        await self.client.list_tools()
    async def recall(self, user_id, query):
        return ""
    async def close(self):
        await self.stack.aclose()
        print("closed")

async def make(env):
    layer = Layer()
    layer.stack = AsyncExitStack()
    layer.client = await layer.stack.enter_async_context(Client(MCPServer("notes"), mode="legacy"))
    return layer
"""


@SLOW
def test_an_async_factory_may_hold_the_sdks_contexts(tmp_path, capsys):
    (tmp_path / "holder.py").write_text(HOLDER)
    where = {"store": f"{tmp_path}/holder.py:make", "disposable": True}
    with sandbox(embedder=DeterministicEmbedder(8), clock=ManualClock(), **where) as box:
        box.store.remember("ann", "a fact")
        capsys.readouterr()
    assert capsys.readouterr().out == "closed\n"
