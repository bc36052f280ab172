"""Saves a BeautifulSoup document node by node, and any of its tags or strings as a place in it.

The library pickles a document as markup, which cuts a tag off from it, and a tag by following each node's link to the
next, which overflows the stack.
"""

import operator
from typing import Any

from . import revive, revive_libraries
from .calls import Call

_LINKS = ("parent", "next_element", "previous_element", "next_sibling", "previous_sibling")
_PARSER_STATE = ("parser", "soup", "underlying_builder")
_CONSTANTS = ("cdata_list_attributes", "preserve_whitespace_tags", "interesting_string_types")


def reduce_node(pickler: Any, node: Any) -> Any:
    """For a `PageElement`."""
    if id(node) not in pickler.parts:
        root = node
        while (parent := vars(root).get("parent")) is not None:
            root = parent
        if root is node:
            return _reduce_tree(root)
        pickler.note_parts(revive_libraries.soup_nodes, root)
    return operator.getitem, pickler.parts[id(node)][:2]


def _reduce_tree(root: Any) -> Any:
    nodes = revive_libraries.soup_nodes(root)
    places = {id(node): index for index, node in enumerate(nodes)}
    links: dict[str, list[int | None]] = {name: [] for name in _LINKS}
    copies: dict[int, object] = {}
    attributes = []
    for node in nodes:
        own = vars(node).copy()
        own.pop("contents", None)
        for name, targets in links.items():
            targets.append(places.get(id(own.pop(name, None))))
        # These belong to the builder's class. Shared, they would have all documents pickled as one.
        for name in _CONSTANTS:
            if type(constant := own.get(name)) in (set, dict):
                own[name] = copies.get(id(constant)) or copies.setdefault(id(constant), _copy(constant))
        attributes.append(own)
    texts = [str.__str__(node) if isinstance(node, str) else None for node in nodes]
    arguments = list(map(type, nodes)), texts, links
    return revive_libraries.soup, arguments, attributes, None, None, revive_libraries.fill_soup


def _copy(constant: Any) -> object:
    if type(constant) is dict:
        return {key: _copy(value) for key, value in constant.items()}
    return Call(set, sorted(constant, key=repr)) if type(constant) is set else constant


def reduce_builder(pickler: Any, builder: Any) -> Any:
    """For a `TreeBuilder`, which `new_tag` consults. The parser that it last used is of no more use."""
    attributes = {name: None if name in _PARSER_STATE else _copy(value) for name, value in vars(builder).items()}
    return revive.blank, (type(builder),), attributes
