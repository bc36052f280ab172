"""What saved pickles call to load libraries' objects. Stored snapshots name these functions, so none may change or go.

It imports nothing of the prelude but `revive`, because process pools' workers are sent these two files alone.
"""

import functools
import pickle
from collections.abc import Callable
from contextlib import closing
from importlib import import_module
from typing import Any

from .revive import fill_class, fill_instance, set_attributes

losses: dict[str, str] = {}
"""What the loaded values came back without, and why. The end of a restore reports and clears it."""


def zeroed_memory(size: int) -> object:
    """The system backs only the pages that are written to."""
    return import_module("numpy").zeros(size, "u1")


def object_array(shape: Any, order: str = "C", kind: Any = None) -> object:
    """An array of None."""
    ndarray = import_module("numpy").ndarray
    return ndarray.__new__(kind or ndarray, shape, object, order=order)


def fill_object_array(array: Any, state: tuple[list[object], object, bool]) -> None:
    """Fills it in place, since there may be views of it already."""
    flat = import_module("numpy").asarray(array).reshape(-1, order="A")
    for index, element in enumerate(state[0]):
        flat[index] = element
    fill_instance(array, ((), state[1]))
    array.flags.writeable = state[2]


def array_view(
    anchor: Any, kind: type, offset: int, shape: Any, strides: Any, dtype: Any, writeable: bool, elements: Any
) -> object:
    """A view whose first element is `offset` bytes into `anchor`. Any `elements` are written to it."""
    numpy = import_module("numpy")
    is_array = isinstance(anchor, numpy.ndarray)
    flat = numpy.asarray(anchor).reshape(-1, order="A") if is_array else numpy.frombuffer(anchor, "u1")
    if dtype.hasobject:
        view = import_module("numpy.lib.stride_tricks").as_strided(flat[offset // dtype.itemsize :], shape, strides)
    else:
        view = numpy.ndarray(shape, dtype, flat.view("u1"), offset, strides)
    if elements is not None:
        view[...] = elements
    if not writeable:
        view.flags.writeable = False
    return view if kind is numpy.ndarray else view.view(kind)


def figure(kind: Any) -> object:
    """An empty Plotly figure, made without a subclass's own constructor."""
    made = object.__new__(kind)
    import_module("plotly.graph_objects").Figure.__init__(made, layout={"template": {}})
    return made


def fill_generic_model(model: type, state: tuple[Any, type, tuple[object, ...]]) -> None:
    """Also has pydantic give this class for `origin[arguments]`."""
    content, origin, arguments = state
    fill_class(model, content)
    generics = import_module("pydantic._internal._generics")
    generics.set_cached_generic_type(origin, arguments, model, origin, arguments)


def soup(kinds: list[Any], texts: list[str | None], links: dict[str, list[int | None]]) -> object:
    """The root of a BeautifulSoup tree, whose nodes are linked by their places in `soup_nodes`."""
    pairs = zip(kinds, texts, strict=True)
    nodes = [object.__new__(kind) if text is None else str.__new__(kind, text) for kind, text in pairs]
    for name, targets in links.items():
        for node, target in zip(nodes, targets, strict=True):
            vars(node)[name] = None if target is None else nodes[target]
    for node in nodes:
        if not isinstance(node, str):
            node.contents = []
        if node.parent is not None:
            node.parent.contents.append(node)
    return nodes[0]


def soup_nodes(root: Any) -> list[Any]:
    """In the order of the document."""
    nodes, waiting = [], [root]
    while waiting:
        nodes.append(waiting.pop())
        waiting += reversed(vars(nodes[-1]).get("contents", ()))
    return nodes


def fill_soup(root: object, attributes: list[dict[str, object]]) -> None:
    """A step of its own after creating the nodes, so that their attributes can refer to them."""
    for node, own in zip(soup_nodes(root), attributes, strict=True):
        fill_instance(node, ((), own))


def xml_root(make: Callable[..., Any], source: object, kind: Any, lookup: object, url: str | None, tail: Any) -> object:
    """The root of an lxml tree. It keeps a class that it got from a call of that class, and not from `lookup`."""
    etree = import_module("lxml.etree")
    root = make(source, etree.ElementDefaultClassLookup(kind if issubclass(kind, etree.ElementBase) else None), url)
    root.getroottree().parser.set_element_class_lookup(lookup)
    _set_text(root, "tail", tail)
    return root


def _set_text(node: Any, name: str, text: str | None) -> None:
    """An element's own class may hide the attribute."""
    vars(import_module("lxml.etree").ElementBase.__base__)[name].__set__(node, text)


def parse_xml(source: tuple[bytes, list[tuple[int, str]]], lookup: object, url: str | None) -> Any:
    """`source` is markup, and the places of the texts that are empty."""
    etree = import_module("lxml.etree")
    parser = etree.XMLParser(huge_tree=True, resolve_entities=False, strip_cdata=False)
    parser.set_element_class_lookup(lookup)
    root = etree.fromstring(source[0], parser, base_url=url)
    nodes = list(root.iter()) if source[1] else []
    for index, name in source[1]:
        _set_text(nodes[index], name, "")
    return root


def parse_html(source: tuple[str, list[tuple[int, str, str]]], lookup: object, url: str | None) -> Any:
    """`source` is markup, and attributes to set at places in `xml_nodes`. None if the markup has no element."""
    etree = import_module("lxml.etree")
    parser = etree.HTMLParser(huge_tree=True, default_doctype=False, encoding="utf-8")
    parser.set_element_class_lookup(lookup)
    root = etree.fromstring(source[0].encode(), parser, base_url=url)
    nodes = xml_nodes(root) if source[1] else []
    for index, name, value in source[1]:
        nodes[index].set(name, value)
    return root


def build_html(source: tuple[str, list[tuple[int | None, Any]], int], lookup: object, url: str | None) -> Any:
    """`source` is a doctype, each of `xml_nodes` with its parent's place, and how many of them precede the root."""
    etree = import_module("lxml.etree")
    doctype, rows, preceding = source
    root = parse_html((f"{doctype}<html></html>", []), lookup, url)
    nodes: list[Any] = []
    beside: list[Any] = []
    for parent, (kind, name, attributes, text, tail) in rows:
        if kind != "Element":
            node = lone_xml_node(kind, name, attributes, text, tail)
            (beside if parent is None else nodes[parent]).append(node)
        else:
            node = root if parent is None else etree.SubElement(nodes[parent], name)
            node.tag, node.text, node.tail = name, text, tail
            node.attrib.update(attributes)
        nodes.append(node)
    for node in reversed(beside[:preceding]):
        root.addprevious(node)
    for node in reversed(beside[preceding:]):
        root.addnext(node)
    return root


def lone_xml_node(kind: str, name: str | None, attributes: object, text: str | None, tail: str | None) -> Any:
    """A comment, a processing instruction or an entity."""
    node = getattr(import_module("lxml.etree"), kind)(*([name] if name else []))
    if kind != "Entity":
        node.text = text
    node.tail = tail
    return node


def xml_nodes(root: Any) -> list[Any]:
    """In the order of the document, and then the comments and instructions before the root and after it."""
    return [*root.iter(), *root.itersiblings(preceding=True), *root.itersiblings()]


def xml_node(nodes: list[Any], index: int, kind: type) -> object:
    """Refuses an element that has lost its class."""
    if type(nodes[index]) is not kind and isinstance(nodes[index].tag, str):
        raise pickle.UnpicklingError(f"its tree does not give this element the class {kind.__name__}")
    return nodes[index]


def xml_lookup(base: Any, kind: type, arguments: tuple[object, ...], namespaces: dict[Any, dict[Any, type]]) -> object:
    """An lxml class lookup, made without a subclass's own constructor."""
    lookup = base.__new__(kind)
    base.__init__(lookup, *arguments)
    for uri, classes in namespaces.items():
        for name, element_class in classes.items():
            lookup.get_namespace(uri)[name] = element_class
    return lookup


def database(
    committed: bytes | None,
    pending: bytes | None,
    detect_types: int,
    converters: dict[str, object],
    pragmas: dict[str, int],
    attributes: dict[str, object],
) -> object:
    """A SQLite database in memory. `pending` is what it would be if its open transaction were committed."""
    sqlite3 = import_module("sqlite3")
    sqlite3.converters.update(converters)
    if committed is None:
        losses["<rollback of an open SQLite transaction>"] = "its rows were saved, but not the earlier ones"
        committed = pending or b""
    # Any thread may use it, since the thread that loads it need not be the one that made it.
    connection = sqlite3.connect(":memory:", detect_types=detect_types, isolation_level=None, check_same_thread=False)
    _load_image(connection, committed)
    # Inside a transaction this one cannot be set. The others would hinder the rewriting.
    connection.execute(f"pragma foreign_keys = {pragmas['foreign_keys']}")
    if attributes.get("autocommit") is True:
        connection.autocommit = True
    if pending is not None:
        connection.execute("begin")
        if pending != committed:
            with closing(sqlite3.connect(":memory:")) as wanted:
                _load_image(wanted, pending)
                _rewrite(connection, wanted)
    for name, value in pragmas.items():
        connection.execute(f"pragma {name} = {value}")
    for name, setting in attributes.items():
        # Setting `isolation_level` to None or `autocommit` to True commits, so those were set before.
        if getattr(connection, name, setting) != setting:
            setattr(connection, name, setting)
    return connection


def _load_image(connection: Any, image: bytes) -> None:
    """By way of a backup, since a deserialized database cannot grow past 1 GiB."""
    if not image:
        return
    sqlite3 = import_module("sqlite3")
    # These two bytes may ask for a write-ahead log, which only a file can have.
    parts = memoryview(image)[:18], b"\1\1", memoryview(image)[20:]
    if hasattr(connection, "deserialize"):
        with closing(sqlite3.connect(":memory:")) as source:
            source.deserialize(image if image[18:20] == parts[1] else b"".join(parts))
            source.backup(connection)
        return
    with import_module("tempfile").TemporaryDirectory() as folder:
        with open(f"{folder}/copy", "wb") as file:
            file.writelines(parts)
        with closing(sqlite3.connect(f"{folder}/copy")) as source:
            source.backup(connection)


def _quote(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _rewrite(connection: Any, wanted: Any) -> None:
    """Within the open transaction, replaces the schema and the rows with those of `wanted`."""
    listing = "select type, name, sql from sqlite_master where sql not null order by rowid"
    connection.execute("pragma defer_foreign_keys = 1")
    connection.execute("pragma ignore_check_constraints = 1")
    # Triggers go first so that none fires, and a virtual table before the tables that it keeps its data in.
    old = connection.execute(listing).fetchall()[::-1]
    for kind, name, _ in sorted(old, key=lambda row: (row[0] != "trigger", not row[2].startswith("CREATE VIRTUAL"))):
        if not name.startswith("sqlite_"):
            connection.execute(f"drop {kind} if exists {_quote(name)}")
    schema = wanted.execute(listing).fetchall()
    tables = [(name, sql) for kind, name, sql in schema if kind == "table"]
    for name, sql in sorted(tables, key=lambda table: not table[1].startswith("CREATE VIRTUAL")):
        if not connection.execute("select 1 from sqlite_master where name = ?", (name,)).fetchall():
            if name.startswith("sqlite_stat"):
                connection.execute("analyze sqlite_master")
            elif name != "sqlite_sequence":
                connection.execute(sql)
    stored = [name for name, sql in tables if not sql.startswith("CREATE VIRTUAL")]
    for name in sorted(stored, key=lambda name: name == "sqlite_sequence"):
        if connection.execute("select 1 from sqlite_master where name = ?", (name,)).fetchall():
            _copy_rows(connection, wanted, name)
    for kind, _, sql in schema:
        if kind != "table":
            connection.execute(sql)
    for name in ("user_version", "application_id"):
        connection.execute(f"pragma {name} = {wanted.execute(f'pragma {name}').fetchone()[0]}")
    connection.execute("pragma defer_foreign_keys = 0")


def _copy_rows(connection: Any, wanted: Any, name: str) -> None:
    table = _quote(name)
    columns = [_quote(column) for (column,) in wanted.execute("select name from pragma_table_info(?)", (name,))]
    try:
        wanted.execute(f"select _rowid_ from {table} limit 0")
        columns.insert(0, "_rowid_")
    except wanted.OperationalError:
        pass  # A table without rowids.
    names, marks = ", ".join(columns), ", ".join("?" * len(columns))
    # SQLite's own tables, and those of a virtual table, have rows from the start.
    connection.execute(f"delete from {table}")
    rows = wanted.execute(f"select {names} from {table}")
    connection.executemany(f"insert into {table} ({names}) values ({marks})", rows)


def cursor(connection: Any, columns: list[str], rowcount: int, lastrowid: int | None, attributes: Any) -> object:
    """A cursor with no rows left. What it tells of its last statement can be set only by running a like one."""
    made = connection.cursor()
    if columns or rowcount >= 0 or lastrowid is not None:
        was_in_transaction = connection.in_transaction
        made.row_factory = None
        (is_read_only,) = made.execute("pragma query_only").fetchone()
        made = connection.cursor()
        connection.execute("pragma query_only = 0")
        connection.execute("create temp table restored_cursor (n)")
        counter = "with recursive c(n) as (select 1 union all select 1 from c limit ?)"
        insert = f"replace into temp.restored_cursor (rowid) {counter} select ? from c"
        if lastrowid is not None:
            made.execute(insert, (1, lastrowid))
        if rowcount >= 0:
            made.executemany(insert, [(rowcount, lastrowid or 0)])
        elif not columns:
            made.execute("pragma query_only = 0")
        if columns:
            made.execute(_empty_query(tuple(columns)))
        connection.execute("drop table temp.restored_cursor")
        if connection.in_transaction and not was_in_transaction:
            connection.execute("commit")
        connection.execute(f"pragma query_only = {is_read_only}")
    set_attributes(made, attributes)
    return made


def _empty_query(columns: tuple[str, ...]) -> str:
    return f"select {', '.join(f'null as {_quote(name)}' for name in columns)} limit 0"


@functools.lru_cache(16)
def _cursor_with(columns: tuple[str, ...]) -> object:
    with closing(import_module("sqlite3").connect(":memory:")) as connection:
        return connection.execute(_empty_query(columns))


def row(kind: Any, columns: tuple[str, ...], values: tuple[object, ...]) -> object:
    """A `sqlite3.Row`, which takes its keys from a cursor."""
    return kind(_cursor_with(columns), values)
