"""The words of a `--store-cmd`, and which of them may be shown.

No list of names tells a secret from a setting, so a word is shown only if it is known to be none:
a program, a file, or the name of an option or a variable.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from recallcheck.model.errors import InvalidInput

_PLACEHOLDER = re.compile(r"\$\{(STORE_\w+)\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_OPTION = re.compile(r"--?([A-Za-z][\w.-]*)=|--([a-z][a-z0-9-]*)?$|-([A-Za-z])(?:[A-Za-z]{1,2}$)?")
_PLAIN = re.compile(r"|\d{1,2}|true|false|\.|run|start|serve|exec")
_BEFORE_ASSIGNMENTS = ("env", "-i", "-e", "--env")
_BETWEEN_PARTS = re.compile(r"""[\s=:;,&?@/"'{}\[\]]+""")
_SHORTEST = 4  # a shorter value would be found all over a log


class Word(NamedTuple):
    public: str
    value: str = ""  # the rest, which may be a secret
    variable: str = ""  # stands for the value in a command that is shown

    @property
    def shown(self) -> str:
        if not self.value:
            return shlex.quote(self.public)
        return f"{self.public}${{{self.variable}}}"


def read_words(given: Sequence[str]) -> list[Word]:
    """With each `${STORE_NAME}` filled in, so that a command which was shown runs again."""
    words: list[Word] = []
    values: dict[str, str] = {}
    for place, text in enumerate(given):
        public, name = _public_start(text, given[:place])
        value = _PLACEHOLDER.sub(_from_environment, text[len(public) :])
        if own := _PLACEHOLDER.fullmatch(text[len(public) :]):
            variable = own[1]
        else:
            variable = "STORE_" + re.sub(r"\W", "_", name or f"ARG{place}").upper()
        while value and values.setdefault(variable, value) != value:
            variable += f"_{place}"
        words.append(Word(public, value, variable))
    return words


def _from_environment(placeholder: re.Match[str]) -> str:
    if (value := os.environ.get(placeholder[1])) is None:
        raise InvalidInput(
            f"--store-cmd has {placeholder[0]} in place of a value that may be secret; "
            f"set the variable {placeholder[1]} to that value"
        )
    return value


def _public_start(text: str, before: Sequence[str]) -> tuple[str, str]:
    """The part of a word that may be shown, and the name of what follows it."""
    if not before:
        return ("" if _PLACEHOLDER.search(text) else text), ""
    last = before[-1]
    if option := _OPTION.match(text):
        public, name = option[0], option[1] or option[3] or ""
    elif (assignment := _ASSIGNMENT.match(text)) and _takes_assignments(last):
        public, name = assignment[0], assignment[1]
    elif (option := _OPTION.fullmatch(last)) and not last.endswith("="):
        public, name = "", option[2] or option[3] or ""
        if last == "-m" and _is_file(f"{text.replace('.', '/')}.py", f"./{text.replace('.', '/')}"):
            return text, ""
    elif shutil.which(text) and not any(map(_is_script, before)):
        return text, ""
    else:
        public, name = "", ""
    rest = text[len(public) :]
    return (text, "") if _PLAIN.fullmatch(rest) or _is_file(rest) else (public, name)


def _takes_assignments(last: str) -> bool:
    return last.rpartition("/")[2] in _BEFORE_ASSIGNMENTS or bool(_ASSIGNMENT.match(last))


def _is_file(*texts: str) -> bool:
    """A bare word is not taken for one, since a password may also be a folder's name."""
    return any(re.search("[./]", text) and os.path.exists(text) for text in texts)  # noqa: PTH110


def _is_script(text: str) -> bool:
    return _is_file(text) and shutil.which(text) is None


def secrets_of(words: Sequence[Word]) -> Iterator[str]:
    """Each value and its parts: it may be a URL, a header, JSON or a line for a shell."""
    for word in words:
        for part in word.value, *_BETWEEN_PARTS.split(word.value):
            if len(part) >= _SHORTEST and not _is_file(part):
                yield from (part, unquote(part))
