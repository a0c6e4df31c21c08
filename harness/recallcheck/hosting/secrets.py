"""Keeps secrets out of what a user's store returns, raises, prints, logs and warns of.

All but what it returns is also cut to a length that can be read.
"""

import json
import logging
import re
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields, replace
from datetime import date
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from recallcheck.driver.address import Address, redact
from recallcheck.hosting.streams import filtered
from recallcheck.model.errors import InvalidInput
from recallcheck.model.values import Entry, Hit, Memory, Page

__tracebackhide__ = True

Scrub = Callable[[str], str]

_LONGEST = 10_000
_LONGEST_URL = 1000
_SHORT = 6  # in data, a shorter secret counts only as a whole word, or ids would hold it by chance
_VALUES = (Memory, Hit, Page, Entry)
_FIELDS = [field.name for kind in _VALUES for field in fields(kind)]


def bounded(text: str) -> str:
    return text if len(text) <= _LONGEST else _cut(text[: _LONGEST - 100], text)


def _cut(start: str, whole: str) -> str:
    return f"{start}... ({len(whole):,} characters in all)"


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._forms: list[str] = []  # longest first, since one may hold another
        self._originals: dict[str, str] = {}  # of the texts that were returned with a secret
        self._lock, self._calls, self._filters = threading.Lock(), 0, ExitStack()
        self._add(values)

    def _add(self, values: Iterable[str]) -> None:
        forms = set(self._forms)
        for value in values:
            forms |= {value, quote(value, safe="", errors="replace"), json.dumps(value)[1:-1]}
            forms |= {repr(value)[1:-1], ascii(value)[1:-1]}
        self._forms = sorted(forms, key=len, reverse=True)

    def learn(self, url: str | None) -> None:
        with suppress(InvalidInput):  # a folder, in place of a server
            if url is not None:
                values = Address(url, [url.partition(":")[0].lower()]).secrets
                self._add(values)
                PASSWORDS._add(values)

    def scrub(self, text: str) -> str:
        text = redact(text)
        for form in self._forms:
            text = text.replace(form, "***")
        return text

    def shown(self, text: str) -> str:
        """Scrubbed and bounded. Only its start is read, so the end of that may be half a secret."""
        if len(text) <= _LONGEST:
            return self.scrub(text)
        margin = max([_LONGEST_URL, *map(len, self._forms)])
        return _cut(self.scrub(text[:_LONGEST])[:-margin], text)

    def exchange(self, function: Callable[..., Any], /, *given: Any, **keywords: Any) -> Any:
        """Call it, and hide the secrets in the answer.

        No verdict may change by it. So a text that we sent comes back as it is, and the store gets
        its own ids and cursors back as it gave them.
        """
        if not self._forms:
            return function(*given, **keywords)
        given, keywords = rewritten((given, keywords), self._sending)
        return rewritten(function(*given, **keywords), self._receiving)

    def _sending(self, text: str) -> str:
        if any(form in text for form in self._forms):
            SENT.add(text)
        return self._originals.get(text, text)

    def _receiving(self, text: str) -> str:
        if not (forms := [form for form in self._forms if form in text]) or text in SENT:
            return text
        patterns = (
            re.escape(form) if len(form) >= _SHORT else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            for form in forms
        )
        hidden = re.sub("|".join(patterns), "***", text)
        self._originals[hidden] = text
        return hidden

    def kept_from(self, function: Callable[[], Any]) -> Any:
        try:
            with self._output_filtered():
                return function()
        except BaseException as error:
            linked = _linked(error)
            for one in linked if self._forms else ():
                _clear_telling_frames(one, self.scrub)
            if not any(_error_tells(one, self.shown) for one in linked):
                raise
            safe = _scrubbed(error, self.shown, {})
            if safe is error:
                raise
        context = safe.__context__
        try:
            raise safe  # out here, or the original would be its context
        finally:
            safe.__context__ = context

    @contextmanager
    def _output_filtered(self) -> Iterator[None]:
        """Only while calls run, since pytest swaps the streams between them."""
        with self._lock:
            if not self._calls:
                _filter_output(self.shown, self._filters)
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    self._filters.close()


# These two belong to the process. Its streams serve every store, and a handle in another process
# reads what any host of this one has written.
PASSWORDS = Secrets()  # of each `env.url`
SENT: set[str] = set()  # texts of our own that happen to hold a secret


def outside_calls(text: str) -> str:
    """For a stream. Between calls the main thread is ours, and any other may be the store's."""
    return text if threading.current_thread() is threading.main_thread() else PASSWORDS.shown(text)


def rewritten(value: Any, change: Scrub) -> Any:
    """With each text in it changed. What holds no changed text is the same object."""
    try:
        return _rewritten(value, change)
    except RecursionError:
        return _by_repr(value, change)


def _rewritten(value: Any, change: Scrub) -> Any:
    if isinstance(value, str):
        return value if (text := change(value)) == value else text
    if value is None or isinstance(value, int | float | date):
        return value
    if isinstance(value, dict):
        pairs = list(value.items())
        return value if (new := _rewritten(pairs, change)) is pairs else dict(new)
    if type(value) in _VALUES:
        own = vars(value)
        return value if (new := _rewritten(own, change)) is own else replace(value, **new)
    if own := _like_ours(value):
        return value if (new := _rewritten(own, change)) is own else SimpleNamespace(**new)
    if isinstance(value, list | tuple):
        items = [_rewritten(one, change) for one in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return items if isinstance(value, list) else tuple(items)
    return _by_repr(value, change)


def _like_ours(value: object) -> dict[str, Any]:
    """A store may answer with classes of its own that have our fields."""
    if type(value) in (list, tuple):
        return {}
    return {name: getattr(value, name) for name in _FIELDS if hasattr(value, name)}


def _by_repr(value: object, change: Scrub) -> object:
    return change(repr(value)) if _tells(value, change, repr) else value


def _linked(error: BaseException) -> list[BaseException]:
    found = [error]
    for one in found:
        members = one.exceptions if isinstance(one, BaseExceptionGroup) else ()
        for link in one.__cause__, one.__context__, *members:
            if link is not None and all(link is not other for other in found):
                found.append(link)
    return found


def _error_tells(error: BaseException, scrub: Scrub) -> bool:
    notes = getattr(error, "__notes__", ())
    return _tells(error, scrub, repr) or any(_tells(one, scrub, str) for one in (error, *notes))


def _clear_telling_frames(error: BaseException, scrub: Scrub) -> None:
    """pytest's long tracebacks show each function's arguments."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if any(_tells(value, scrub, repr) for value in list(frame.f_locals.values())):
            with suppress(RuntimeError):  # one of ours, which still runs
                frame.clear()
                frame.f_locals  # noqa: B018 - before Python 3.13, reading it drops the old copy


def _scrubbed(error: BaseException, scrub: Scrub, seen: dict[int, BaseException]) -> BaseException:
    """The error itself or, if its text tells a secret, a stand-in that is caught as it would be."""
    if id(error) in seen:
        return seen[id(error)]
    safe = error
    if isinstance(error, BaseExceptionGroup):
        members = [_scrubbed(member, scrub, seen) for member in error.exceptions]
        safe = BaseExceptionGroup(scrub(error.message), members)
    elif _tells(error, scrub, str) or _tells(error, scrub, repr):
        safe = _stand_in(error, scrub)
    seen[id(error)] = safe
    hidden = error.__suppress_context__
    safe.__cause__, safe.__context__ = (
        None if link is None else _scrubbed(link, scrub, seen)
        for link in (error.__cause__, error.__context__)
    )
    safe.__suppress_context__ = hidden
    if notes := getattr(error, "__notes__", None):
        safe.__notes__ = [scrub(str(note)) for note in notes]
    return safe.with_traceback(error.__traceback__)


def _tells(value: object, scrub: Scrub, show: Callable[[object], str]) -> bool:
    with suppress(Exception):
        return scrub(text := show(value)) != text
    return False


def _stand_in(error: BaseException, scrub: Scrub) -> BaseException:
    kind, text = type(error), scrub(str(error))
    body = {
        "__module__": kind.__module__,
        "__str__": lambda _: text,
        "__repr__": lambda _: f"{kind.__name__}({text!r})",
    }
    try:
        like: Any = type(kind.__name__, (kind,), body)
        safe: BaseException = like.__new__(like)
    except TypeError:  # a compiled class may bear no subclass
        safe = type(kind.__name__, (Exception,), body)()
    safe.args = (text,)
    vars(safe).update({k: v for k, v in vars(error).items() if not _tells(v, scrub, repr)})
    return safe


def _filter_output(scrub: Scrub, stack: ExitStack) -> None:
    make_record, show_warning = logging.getLogRecordFactory(), warnings.showwarning

    def record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        made = make_record(*arguments, **keywords)
        with suppress(Exception):  # a handler reports a message that cannot be formatted
            if (text := scrub(made.getMessage())) != made.getMessage():
                made.msg, made.args = text, ()
            trace = logging.Formatter().formatException(made.exc_info) if made.exc_info else ""
            if (text := scrub(trace)) != trace:
                made.exc_text, made.exc_info = text, None
        return made

    def warn(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        safe = scrub(str(message)) if _tells(message, scrub, str) else message
        show_warning(safe, category, *rest, **more)

    stack.callback(logging.setLogRecordFactory, make_record)
    stack.callback(setattr, warnings, "showwarning", show_warning)
    logging.setLogRecordFactory(record)
    setattr(warnings, "showwarning", warn)  # noqa: B010
    stack.enter_context(filtered(scrub))
