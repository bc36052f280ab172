"""Saves a SQLite database that is in memory, with its connection's settings and its open transaction.

Whatever could not be made again is refused, so that the variable is named as lost.
"""

import gc
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from ..sys import processes
from . import revive_libraries

_PRAGMAS = (
    "foreign_keys",
    "recursive_triggers",
    "ignore_check_constraints",
    "legacy_alter_table",
    "reverse_unordered_selects",
    "trusted_schema",
    "query_only",
)
_ADDITIONS = {
    "function": "select name, narg from pragma_function_list where not builtin",
    "collation": "select name from pragma_collation_list",
}
_CASE_SENSITIVE_LIKE = {("like", 2), ("like", 3)}
"""The functions that this pragma adds."""


def _rows(connection: Any, query: str) -> list[Any]:
    """As plain tuples, whatever factories the connection has."""
    text_factory, connection.text_factory = connection.text_factory, str
    try:
        with closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            return list(cursor.execute(query))
    finally:
        connection.text_factory = text_factory


def reduce_connection(pickler: object, connection: Any) -> Any:
    """For `sqlite3.Connection`."""
    sqlite3 = sys.modules["sqlite3"]
    if type(connection) is not sqlite3.Connection:
        return NotImplemented
    _refuse_what_would_differ(sqlite3, connection)
    pragmas = {name: value for name in _PRAGMAS for (value,) in _rows(connection, f"pragma {name}")}
    if _rows(connection, "select 'a' like 'A'") == [(0,)]:
        pragmas["case_sensitive_like"] = 1
    detect_types = _detect_types(sqlite3, connection)
    # Those of `sqlite3` itself are there after any import.
    converters = {
        name: convert
        for name, convert in (sqlite3.converters.items() if detect_types else ())
        if getattr(convert, "__module__", None) != "sqlite3.dbapi2"
    }
    names = ("isolation_level", "autocommit", "row_factory", "text_factory")
    attributes = {name: getattr(connection, name) for name in names if hasattr(connection, name)}
    return revive_libraries.database, (*_images(connection), detect_types, converters, pragmas, attributes)


def _refuse_what_would_differ(sqlite3: Any, connection: Any) -> None:
    for _, name, path in _rows(connection, "pragma database_list"):
        if name == "temp":
            if _rows(connection, "select 1 from sqlite_temp_master"):
                raise pickle.PicklingError("it has temporary tables")
        elif name != "main":
            raise pickle.PicklingError(f"it has the database `{name}` attached")
        elif os.path.isabs(path) or _rows(connection, "pragma journal_mode") not in ([("memory",)], [("off",)]):
            raise pickle.PicklingError("it is a handle to a database file")
    with closing(sqlite3.connect(":memory:")) as fresh:
        for kind, query in _ADDITIONS.items():
            added = set(_rows(connection, query)) - set(_rows(fresh, query))
            if added and added != _CASE_SENSITIVE_LIKE:
                raise pickle.PicklingError(f"it has a {kind} of its own, `{min(added)[0]}`, which cannot be read back")


class _Probe:
    """A key that notices when a dictionary is asked for "TEXT"."""

    was_sought = False

    def __hash__(self) -> int:
        return hash("TEXT")

    def __eq__(self, other: object) -> bool:
        self.was_sought = True
        return False


def _detect_types(sqlite3: Any, connection: Any) -> int:
    """The argument of `connect`, which shows only in what queries do."""
    probe = _Probe()
    own = sqlite3.converters.pop("TEXT", None)
    sqlite3.converters[probe] = None
    try:
        with closing(connection.cursor()) as cursor:
            ((column, *_),) = cursor.execute('select name as "a [?]" from sqlite_master limit 0').description
        by_declaration = probe.was_sought
    finally:
        del sqlite3.converters[probe]
        sqlite3.converters.update({"TEXT": own} if own else {})
    return int(by_declaration * sqlite3.PARSE_DECLTYPES | (column == "a") * sqlite3.PARSE_COLNAMES)


def _images(connection: Any) -> tuple[bytes | None, bytes | None]:
    """What was last committed, if that can be known, and what an open transaction has made of it."""
    if not connection.in_transaction:
        return _image(connection), None
    if fork := processes.fork:
        return _image_after(connection, "rollback", fork), _image_after(connection, "commit", fork)
    # A backup would wait for the transaction to end.
    if not hasattr(connection, "serialize"):
        raise pickle.PicklingError("it has an open transaction")
    return None, _image(connection)


def _image(connection: Any) -> bytes:
    """The bytes that the database would have as a file."""
    if _rows(connection, "pragma page_count") == [(0,)]:
        return b""
    if hasattr(connection, "serialize"):
        return bytes(connection.serialize())
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        with closing(sys.modules["sqlite3"].connect(f"{folder}/copy")) as copy:
            copy.execute("pragma synchronous = off")
            connection.backup(copy)
        with open(f"{folder}/copy", "rb") as file:
            return file.read()


def _image_after(connection: Any, ending: str, fork: Callable[[], int]) -> bytes:
    """SQLite shows what was last committed only by rolling back, so a fork ends the transaction."""
    # Only a database with a file behind it answers, and the fork would write to that file.
    if _rows(connection, "pragma mmap_size"):
        raise pickle.PicklingError("it has an open transaction, and a temporary file")
    readable, writable = os.pipe()
    with open(readable, "rb") as source:
        with open(writable, "wb") as sink:
            pid = fork()
            if pid == 0:
                try:
                    connection.execute(ending)
                    sink.write(_image(connection))
                    sink.write(b".")
                    sink.flush()
                finally:
                    os._exit(0)
        try:
            answer = source.read()
        finally:
            source.close()
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
    if not answer:
        raise pickle.PicklingError(f"it has an open transaction, whose {ending} fails")
    return answer[:-1]


def reduce_cursor(pickler: object, cursor: Any) -> Any:
    """For `sqlite3.Cursor`. One that stayed behind in an undo would write to the database that was replaced."""
    if type(cursor) is not sys.modules["sqlite3"].Cursor:
        return NotImplemented
    # A cursor with rows to give holds its statement, or before 3.11 its next row.
    for held in gc.get_referents(cursor):
        is_row = type(held) is tuple and held is not cursor.description
        if is_row or (type(held).__name__ == "Statement" and sys.version_info >= (3, 11) and cursor.description):
            raise pickle.PicklingError("it has rows that were not fetched")
    columns = [column[0] for column in cursor.description or ()]
    attributes = {"arraysize": cursor.arraysize, "row_factory": cursor.row_factory}
    return revive_libraries.cursor, (cursor.connection, columns, cursor.rowcount, cursor.lastrowid, attributes)


def reduce_row(pickler: object, row: Any) -> Any:
    """For `sqlite3.Row`."""
    return revive_libraries.row, (type(row), tuple(row.keys()), tuple(row))
