"""A delete stops at the first row that has long text."""

import sys

import pysqlite3 as sqlite3  # not every build of Python loads extensions
import sqlite_vec

db = sqlite3.connect(":memory:")
db.enable_load_extension(True)
sqlite_vec.load(db)
db.execute("CREATE VIRTUAL TABLE notes USING vec0(embedding float[2], user text, content text)")
db.executemany(
    "INSERT INTO notes(embedding, user, content) VALUES ('[1, 0]', 'ann', ?)",
    [["more than twelve bytes"]] * 3,
)
db.execute("DELETE FROM notes WHERE user = 'ann'")

got = db.execute("SELECT count(*) FROM notes").fetchone()[0]
print("got", got)
sys.exit(got != 0)
