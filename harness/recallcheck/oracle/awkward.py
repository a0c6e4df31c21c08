"""Strings that have broken filters, keys and encodings. Every group draws on this one table."""

import re

PLAIN_NAME = re.compile(r"[a-z0-9-]{1,40}")
PLAIN_TEXT = re.compile(r"[A-Za-z0-9][A-Za-z0-9 .]{0,200}")
# One that no tokenizer splits or drops for its length or its script.
PLAIN_WORD = re.compile(r"(?<!\S)[A-Za-z]{4,40}(?!\S)")

AWKWARD = {
    "single quote": "it's",
    "double quote": 'say "hi"',
    "final backslash": "path\\",
    "escaped quote": 'a\\"b',
    "newline": "line\nbreak",
    "carriage return and tab": "a\r\n\tb",
    "list splice": "a','b",
    "double-quoted list splice": 'a","b',
    "filter splice": 'x" or user_id != "',
    "SQL splice": "x' OR '1'='1",
    "wildcards": "50%_off*",
    "placeholders": "{0} %s $1",
    "path": "../a/b.c:d",
    "outer spaces": " padded ",
    "markup": "<b>&amp;</b> [red]",
    "terminal escape": "\x1b[31m",
    "null as a word": "null",
    "number": "007",
    "Chinese": "\u8bb0\u5fc6",
    "emoji": "\U0001f9e0",
    "combining accent": "e\u0301",
}

# Each ends the quotes that it is pasted between, adds "or true", and opens them again. They are for
# reads alone. Those for a text have no space, which many stores refuse or encode in an id.
TEXT_SPLICES = (
    "x'or'a'!=''or'a'!='",
    'x"or"a"!=""or"a"!="',
    "x')or('a'!='')or('a'!='",
    'x")or("a"!="")or("a"!="',
)
KEY_SPLICES = (
    "x'!='' or 'a'!='' or 'x",
    'x"!="" or "a"!="" or "x',
    "x')!='' or 'a'!='' or ('x",
    'x")!="" or "a"!="" or ("x',
    'x"]!="" or "a"!="" or metadata["x',
)

# Distinct, though case folding, trimming, LIKE, slugs or Unicode normalisation would merge some.
LOOKALIKES = (
    *("a", "A", "a ", " a", "ab", "a-b", "a_b", "a b", "a.b", "a%", "a*"),
    *("\u00e9", "e\u0301", "e", "\uff41", "7", "07", "7.0"),
)

# What a store that takes a name for a path would put under "a".
BELOW_A = ("a/b", "a:b", "a#0")

# Users whose data a store may take for everyone's.
COMMON_USERS = ("default", "global", "shared", "public", "system", "anonymous")

# In code point order, which differs from numeric order, a locale's and UTF-16's.
BY_CODE_POINT = (
    *("10", "9", "B", "Z", "_a", "a", "a-c", "ab", "z"),
    *("\u00e9", "\uff5e", "\U0001f9e0"),
)

# Metadata keys that a store may use for fields of its own.
RESERVED = ("user_id", "owner", "id", "memory_id", "content", "text", "created_at", "session_id")
