"""The file of `--service`: how to reach an MCP or HTTP server, and what to send it."""

import difflib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from recallcheck.hosting.command import traits_of
from recallcheck.hosting.command_line import Word, secrets_of
from recallcheck.hosting.secrets import rewritten
from recallcheck.model.environment import Traits
from recallcheck.model.errors import InvalidInput
from recallcheck.stores.forwarding import SCOPES

# `${NAME}`, `{{name}}` for itself in single braces, and `{name}`. Other braces are plain text.
_FIELD = re.compile(r"(\$\{\w+\})|\{(\{\w+\})\}|\{([A-Za-z_][\w-]*)\}")
_OF_THE_RUN = ("port", "directory", "provider_url")
_OF_A_CALL = {
    "remember": ("user_id", "text", *SCOPES),
    "recall": ("user_id", "query", *SCOPES),
    "forget_user": ("user_id",),
}
_REQUEST = re.compile(r"(GET|POST|PUT|PATCH|DELETE) +/\S*")
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_NAME = re.compile(r"authorization|cookie|(key|token|secret|password)$", re.IGNORECASE)


class Call(msgspec.Struct, frozen=True):
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    request: str | None = None
    json: Any = None


class _Shape(msgspec.Struct):
    remember: Call
    recall: Call
    forget_user: Call | None = None
    command: list[str] | None = None
    url: str | None = None
    env: dict[str, Any] = {}
    headers: dict[str, Any] = {}
    traits: dict[str, Any] = {}


@dataclass(frozen=True, repr=False)
class ServiceFile:
    path: Path
    command: list[str] | None
    url: str | None
    env: dict[str, str]
    headers: dict[str, str]
    calls: dict[str, Call]
    traits: Traits = field(default_factory=Traits)
    variables: dict[str, str] = field(default_factory=dict)  # the value of each `${NAME}`

    @classmethod
    def read(cls, given: str | Path) -> "ServiceFile":
        try:
            tables = tomllib.loads(Path(given).read_text("utf-8-sig"))
            return _checked(Path(given).absolute(), tables)
        except OSError as error:
            raise InvalidInput(f"{given} cannot be read: {error.strerror}") from None
        except (UnicodeError, tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidInput(f"{given} is not TOML in UTF-8: {error}") from None
        except (InvalidInput, msgspec.ValidationError) as error:
            raise InvalidInput(f"{given}: {str(error).replace('`$.', '`')}") from None

    @property
    def speaks_mcp(self) -> bool:
        return self.calls["remember"].tool is not None

    def placeholders(self, method: str) -> set[str]:
        return set(_placeholders([msgspec.structs.astuple(self.calls[method]), self.headers]))

    def fill(
        self, template: Any, values: Mapping[str, str], as_: Callable[[str], str] = str
    ) -> Any:
        """In one pass, so that a value which looks like a placeholder stays as it is."""

        def value(match: re.Match[str]) -> str:
            return match[2] or as_(self.variables[match[1][2:-1]] if match[1] else values[match[3]])

        return rewritten(template, lambda text: _FIELD.sub(value, text))

    def secrets(self) -> Iterator[str]:
        named = (self.env | self.headers).items()
        written = [text for name, text in named if _SECRET_NAME.search(name) and "{" not in text]
        return secrets_of([Word("", text) for text in (*self.variables.values(), *written)])


def in_a_path(value: str) -> str:
    """A client would resolve `..`, and so send the request somewhere else."""
    return quote(value, safe="") if value.strip(".") else "%2E" * len(value)


def _fields(template: Any) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []

    def note(text: str) -> str:
        found.extend(_FIELD.finditer(text))
        return text

    rewritten(template, note)
    return found


def _placeholders(template: Any) -> list[str]:
    return [match[3] for match in _fields(template) if match[3]]


def not_among(name: str, known: Collection[str], kind: str) -> str:
    """The end of a sentence about a wrong name."""
    close = "".join(f" Did you mean {one}?" for one in difflib.get_close_matches(name, known, 1))
    return f"{name!r:.60}; its {kind} are {', '.join(known) or 'none':.1000}.{close}"


def _checked(path: Path, tables: dict[str, Any]) -> ServiceFile:
    _check_keys(tables, "the file", _Shape.__struct_fields__)
    for method in _OF_A_CALL:
        if isinstance(tables.get(method), dict):
            _check_keys(tables[method], f"[{method}]", Call.__struct_fields__)
        elif method != "forget_user":
            raise InvalidInput(f"it needs a table [{method}]")
    if isinstance(tables.get("command"), str):
        raise InvalidInput('command must be a list of words, such as ["memory", "server"]')
    shape = msgspec.convert(tables, _Shape)
    calls = {method: call for method in _OF_A_CALL if (call := getattr(shape, method))}
    env, headers = _texts(shape.env, "[env]"), _texts(shape.headers, "[headers]")
    service = ServiceFile(path, shape.command, shape.url, env, headers, calls)
    for method in calls:
        _check_call(service, method)
    service = replace(service, variables=_variables(tables))
    _check_server(service)
    has_users = any("user_id" in service.placeholders(method) for method in calls)
    traits = traits_of({"users": has_users} | shape.traits)
    if traits.users and not has_users:
        raise InvalidInput("[traits] has users = true, but no call has {user_id}")
    return replace(service, traits=traits)


def _check_keys(table: dict[str, Any], where: str, known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise InvalidInput(f"{where} takes no key {not_among(key, known, 'keys')}")


def _check_placeholders(template: Any, where: str, known: Collection[str]) -> None:
    for name in _placeholders(template):
        if name not in known:
            wrong = not_among(f"{{{name}}}", [f"{{{one}}}" for one in known], "placeholders")
            raise InvalidInput(f"{where} takes no placeholder {wrong}")


def _texts(table: dict[str, Any], where: str) -> dict[str, str]:
    for name, value in table.items():
        if not isinstance(value, str | int | float):
            raise InvalidInput(f"{name!r:.60} in {where} must be text, a number or a boolean")
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in table.items()}


def _variables(tables: dict[str, Any]) -> dict[str, str]:
    names = [match[1][2:-1] for match in _fields(tables) if match[1]]
    for name in names:
        if name not in os.environ:
            raise InvalidInput(f"it has ${{{name}}}, but the variable {name} is not set")
    return {name: os.environ[name] for name in names}


def _check_call(service: ServiceFile, method: str) -> None:
    call, where = service.calls[method], f"[{method}]"
    if (call.tool is None) == (call.request is None):
        raise InvalidInput(f"{where} needs either tool, for MCP, or request, for HTTP")
    if call.tool is not None and call.json is not None:
        raise InvalidInput(f"{where} has a tool, which takes arguments and not json")
    if call.request is not None:
        if call.arguments is not None:
            raise InvalidInput(f"{where} has a request, which takes json and not arguments")
        if not _REQUEST.fullmatch(call.request):
            raise InvalidInput(f'the request of {where} must be like "POST /users/{{user_id}}"')
    if call.tool is not None and _fields(call.tool):
        raise InvalidInput(f"the tool of {where} must be a plain name")
    if service.url is None and call.request is not None:
        raise InvalidInput(f"{where} has a request, so the file needs a url")
    try:
        json.dumps([call.arguments, call.json], allow_nan=False)
    except (TypeError, ValueError):
        raise InvalidInput(f"{where} has a date, nan or inf, which JSON cannot carry") from None
    template = msgspec.structs.astuple(call)
    _check_placeholders(template, where, (*_OF_A_CALL[method], *_OF_THE_RUN))
    # `recall` needs no {query}: a server may be asked for all that a user has.
    if method == "remember" and "text" not in _placeholders(template):
        raise InvalidInput("[remember] never sends {text}")


def _check_server(service: ServiceFile) -> None:
    command, url = service.command, service.url
    if not command and url is None:
        raise InvalidInput("it needs a command that starts the server, or the url of one, or both")
    for where, template in ("command", command), ("url", url), ("[env]", service.env):
        _check_placeholders(template, where, _OF_THE_RUN)
    # An MCP session has one set of headers, whoever the user is.
    has_tools = any(call.tool for call in service.calls.values())
    known = _OF_THE_RUN if has_tools else (*_OF_THE_RUN, "user_id")
    _check_placeholders(service.headers, "[headers]", known)
    some = {"port": "1", "directory": "/", "provider_url": "/", "user_id": "ann"}
    if command is not None:
        _check_command(service, service.fill(command, some), service.fill(service.env, some))
    elif service.env or {"port", "directory"} & set(_placeholders(url)):
        raise InvalidInput("[env], {port} and {directory} are for a command, and there is none")
    if url is not None:
        _check_url(service.fill(url, some))
        if "port" in _placeholders(url) and "port" not in _placeholders([command, service.env]):
            raise InvalidInput("url has {port}, but neither command nor [env] tells the server")
    elif service.headers:
        raise InvalidInput("[headers] is for a url, and there is none")
    for name, value in service.fill(service.headers, some).items():
        if not _HEADER.fullmatch(name) or not fits_a_header(value):
            raise InvalidInput(f"{name!r:.60} in [headers] is not a header that HTTP can carry")


def fits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable() and value == value.strip()


def _check_command(service: ServiceFile, words: list[str], env: dict[str, str]) -> None:
    if not words or not service.command:
        raise InvalidInput("command is empty; leave it out for a server that is running")
    if "\0" in "".join([*words, *env, *env.values()]) or any("=" in name for name in env):
        raise InvalidInput("command and [env] can hold no NUL, and a variable's name no =")
    program = str(service.path.parent / words[0]) if "/" in words[0] else words[0]
    if shutil.which(program, path=env.get("PATH")) is None:
        name = service.command[0]
        raise InvalidInput(f"command names {name!r:.200}, which is no program that can be run")


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not url.isprintable():
        raise InvalidInput('url must be like "http://127.0.0.1:{port}/mcp"')
