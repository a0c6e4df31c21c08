"""What is shown of a --store-cmd."""

import shlex

import pytest

from recallcheck import InvalidInput
from recallcheck.hosting.command import Command
from recallcheck.hosting.command_line import secrets_of


@pytest.fixture(autouse=True)
def _beside_a_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app").mkdir()
    for name in "store.js", "my store.js", "app/store.py":
        (tmp_path / name).touch()


@pytest.mark.parametrize(
    "text",
    [
        "sh store.js",
        "sh 'my store.js' --dim 32 --fast --safe=true -v",
        "env DEBUG=1 sh -m app.store",
        "sh run ./app -jar store.js",
    ],
)
def test_a_command_with_no_value_is_shown_as_it_is(text):
    assert str(Command.parse(text)) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("env A=s3cret B=s3cret2 sh", "env A=${STORE_A} B=${STORE_B} sh"),
        ("sh store.js --any-name s3cret", "sh store.js --any-name ${STORE_ANY_NAME}"),
        ("sh --k=s3cret --k=s3cret2", "sh --k=${STORE_K} --k=${STORE_K_2}"),
        ("sh -ps3cret", "sh -p${STORE_P}"),
        ("sh store.js s3cret", "sh store.js ${STORE_ARG2}"),
        ("sh store.js s3cret==", "sh store.js ${STORE_ARG2}"),
        ("sh store.js --pass s3cret=x", "sh store.js --pass ${STORE_PASS}"),
        ("sh -c 'P=s3cret sh store.js'", "sh -c ${STORE_C}"),
        ("sh --db pg://ann:s3cr%65t@host/x", "sh --db ${STORE_DB}"),
        ("""sh --config '{"k": "s3cret"}'""", "sh --config ${STORE_CONFIG}"),
    ],
)
def test_a_value_is_hidden_and_a_variable_gives_it_back(monkeypatch, text, shown):
    command = Command.parse(text)
    assert str(command) == shown
    assert "s3cret" in secrets_of(command.words)
    assert "s3cr" not in repr(command)
    with pytest.raises(InvalidInput, match="set the variable STORE_"):
        Command.parse(shown)
    for word in command.words:
        if word.value:
            monkeypatch.setenv(word.variable, word.value)
    again = Command.parse(shown)
    assert [word.public + word.value for word in again.words] == shlex.split(text)
    assert str(again) == shown


@pytest.mark.parametrize("text", ["sh --pass test", "sh store.js test", "sh --pass app"])
def test_a_value_that_is_also_a_program_or_a_folder_is_hidden(text):
    assert "${STORE_" in str(Command.parse(text))
