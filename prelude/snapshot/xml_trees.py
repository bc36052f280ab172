"""Saves an lxml tree as markup with the classes of its elements, and any of its elements as a place in it."""

import gc
import operator
import pickle
import sys
from contextlib import suppress
from typing import Any

from . import instances, revive, revive_libraries


def reduce_node(pickler: Any, node: Any) -> Any:
    """For an element, a comment, a processing instruction or an entity."""
    if id(node) not in pickler.parts:
        root = _root(node)
        if root is node:
            make, arguments = _reduce_root(root)
            return instances.with_attributes(make, arguments, root)
        pickler.note_parts(revive_libraries.xml_nodes, root)
    nodes, index, _ = pickler.parts[id(node)]
    return instances.with_attributes(revive_libraries.xml_node, (nodes, index, type(node)), node)


def _root(node: Any) -> Any:
    """A removed element still belongs to its document, but is the root of a tree of its own."""
    top = [node, *node.iterancestors()][-1]
    is_beside_root = not isinstance(top.tag, str) and (top.getnext() is not None or top.getprevious() is not None)
    return top.getroottree().getroot() if is_beside_root else top


def _reduce_root(root: Any) -> Any:
    etree = sys.modules["lxml.etree"]
    if not isinstance(root.tag, str):
        return revive_libraries.lone_xml_node, _describe(root)
    tree = root.getroottree()
    whole = tree if tree.getroot() is root else root
    if isinstance(tree.parser, etree.HTMLParser):
        make, source = _html_source(etree, root, whole)
    else:
        make, source = revive_libraries.parse_xml, _xml_source(etree, root, whole)
    referents = gc.get_referents(tree.parser)
    lookup = next((each for each in referents if isinstance(each, etree.ElementClassLookup)), None)
    return revive_libraries.xml_root, (make, source, type(root), lookup, tree.docinfo.URL, root.tail)


def _xml_source(etree: Any, root: Any, whole: Any) -> object:
    about = root.getroottree().docinfo
    options = {"encoding": about.encoding or "UTF-8", "standalone": about.standalone or None, "with_tail": False}
    markup = etree.tostring(whole, xml_declaration=True, **options)
    # Markup cannot tell an empty text from none.
    empty = etree.XPath("descendant::text()[. = '']")(root)
    places = {id(node): index for index, node in enumerate(nodes)} if (nodes := empty and list(root.iter())) else {}
    return markup, [(places[id(text.getparent())], "tail" if text.is_tail else "text") for text in empty]


def _html_source(etree: Any, root: Any, whole: Any) -> tuple[object, object]:
    """Parsing HTML mends it, so its markup serves only if that gives the same tree. If not, the nodes are listed."""
    nodes = revive_libraries.xml_nodes(root)
    markup = etree.tostring(whole, method="html", encoding="unicode", with_tail=False)
    again = None if whole is root else revive_libraries.parse_html((markup, []), None, None)
    if again is not None and len(copies := revive_libraries.xml_nodes(again)) == len(nodes):
        # Writing HTML escapes the URLs in it.
        pairs = ((index, node, copies[index]) for index, node in enumerate(nodes) if node.attrib)
        changed = [(at, *item) for at, node, copy in pairs for item in node.items() if item not in copy.items()]
        with suppress(ValueError, TypeError):
            for index, name, value in changed:
                copies[index].set(name, value)
            if etree.tostring(again.getroottree()) == etree.tostring(whole):
                return revive_libraries.parse_html, (markup, changed)
    places = {id(node): index for index, node in enumerate(nodes)}
    rows = [(places.get(id(node.getparent())), _describe(node)) for node in nodes]
    doctype = "" if whole is root else whole.docinfo.doctype
    source = doctype, rows, len(list(root.itersiblings(preceding=True)))
    # lxml refuses to build some of what it parses. That is better known now than at the load.
    revive_libraries.build_html(source, None, None)
    return revive_libraries.build_html, source


def _describe(node: Any) -> tuple[object, ...]:
    if isinstance(node.tag, str):
        return "Element", node.tag, node.items(), node.text, node.tail
    name = getattr(node, "target", None) or getattr(node, "name", None)
    return node.tag.__name__, name, (), node.text, node.tail


def reduce_tree(pickler: Any, tree: Any) -> Any:
    """For an `ElementTree`. A subclass, such as the result of a stylesheet, has more to it than its root."""
    etree = sys.modules["lxml.etree"]
    return (etree.ElementTree, (tree.getroot(),)) if type(tree) is type(etree.ElementTree()) else NotImplemented


def reduce_attributes(pickler: Any, attributes: Any) -> Any:
    """For an element's `attrib`, which is a view of it."""
    (element,) = (each for each in gc.get_referents(attributes) if sys.modules["lxml.etree"].iselement(each))
    return operator.attrgetter("attrib"), (element,)


def reduce_lookup(pickler: Any, lookup: Any) -> Any:
    """For what gives a parser's elements their classes."""
    if homes := pickler.find_in_modules(lookup):
        pickler.by_name.add(id(lookup))
        return revive.attribute, homes
    etree = sys.modules["lxml.etree"]
    base = next(each for each in type(lookup).__mro__ if each.__module__ in ("lxml.etree", "lxml.objectify"))
    held = gc.get_referents(lookup)
    arguments: tuple[object, ...] = ()
    namespaces = {}
    if base is etree.ElementDefaultClassLookup:
        kinds = lookup.element_class, lookup.comment_class, lookup.pi_class, lookup.entity_class
        bases = etree.ElementBase, etree.CommentBase, etree.PIBase, etree.EntityBase
        arguments = tuple(kind if issubclass(kind, each) else None for kind, each in zip(kinds, bases, strict=True))
    elif base.__name__ == "ObjectifyElementClassLookup":
        empty_data_class, tree_class = (each for each in held if isinstance(each, type) and each is not type(lookup))
        arguments = tree_class, empty_data_class
    elif base is etree.ElementNamespaceClassLookup:
        arguments = (lookup.fallback,)
        registries = next(each for each in held if type(each) is dict and each is not instances.dictionary_of(lookup))
        namespaces = {uri: dict(registry.items()) for uri, registry in registries.items()}
    elif base in (etree.CustomElementClassLookup, etree.PythonElementClassLookup):
        arguments = (lookup.fallback,)
    else:
        raise pickle.PicklingError(f"the classes of its elements come from an {base.__name__}")
    # All the documents of a parser have its lookup. Each gets a copy, or they would be pickled as one.
    pickler.by_name.add(id(lookup))
    own = instances.dictionary_of(lookup) or {}
    state = (), {name: value.copy() if type(value) is dict else value for name, value in own.items()}
    arguments = base, type(lookup), arguments, namespaces
    return revive_libraries.xml_lookup, arguments, state, None, None, revive.fill_instance
