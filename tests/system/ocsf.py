"""Checks an event against the OCSF schema's own files: names, types, enums and constraints."""

import functools
import json
import re

from lab.paths import SHARED_DATA

SCHEMA = SHARED_DATA / "ocsf"
KINDS = {"string_t": str, "integer_t": int, "long_t": int, "boolean_t": bool}


@functools.cache
def load(pattern):
    definitions = (json.loads(path.read_text()) for path in SCHEMA.glob(pattern))
    return {each.get("name"): each for each in definitions}


def merge(*tables):
    merged = {}
    for table in tables:
        for name, definition in table.items():
            before = merged.get(name, {})
            enum = (
                {"enum": before.get("enum", {}) | definition["enum"]}
                if "enum" in definition
                else {}
            )
            merged[name] = before | definition | enum
    return merged


def resolve(name, known, profiles):
    """Returns a definition's attributes, constraints and category, including the inherited ones."""
    own = known[name]
    attributes, constraints, category = (
        resolve(own["extends"], known, profiles) if "extends" in own else ({}, {}, None)
    )
    listed = dict(own["attributes"])
    included = [
        load(path).get(profile, {}).get("attributes", {})
        for path in listed.pop("$include", [])
        for profile in profiles
    ]
    merged = merge(attributes, *included, listed)
    return merged, own.get("constraints", constraints), own.get("category", category)


def check_value(value, definition, profiles, where):
    dictionary = load("dictionary.json")["dictionary"]
    kind = dictionary["types"]["attributes"].get(definition["type"])
    if kind is None:
        attributes, constraints, _ = resolve(definition["type"], load("objects/*.json"), profiles)
        assert isinstance(value, dict), where
        if definition["type"] != "object":
            check_object(value, attributes, constraints, profiles, where)
        return
    assert type(value) is KINDS[kind.get("type", definition["type"])], where
    assert re.search(kind.get("regex", ""), str(value)), where
    assert "range" not in kind or kind["range"][0] <= value <= kind["range"][1], where
    assert "enum" not in definition or str(value) in definition["enum"], where


def check_object(value, attributes, constraints, profiles, where):
    dictionary = load("dictionary.json")["dictionary"]["attributes"]
    for name, definition in attributes.items():
        assert definition.get("requirement") != "required" or name in value, f"{where} lacks {name}"
    assert set(constraints.get("at_least_one", value)) & set(value) or not constraints, where
    for name, member in value.items():
        assert name in attributes, f"{where} has no {name}"
        definition = merge({name: dictionary[name]}, {name: attributes[name]})[name]
        assert "@deprecated" not in definition, f"{where}.{name}"
        assert isinstance(member, list) == definition.get("is_array", False), f"{where}.{name}"
        for each in member if isinstance(member, list) else [member]:
            check_value(each, definition, profiles, f"{where}.{name}")


def check(event):
    events, profiles = load("events/**/*.json"), event["metadata"]["profiles"]
    categories = load("categories.json")["category"]["attributes"]
    classes = {0: resolve("base_event", events, profiles)}
    for name, each in events.items():
        if "uid" in each:
            resolved = resolve(name, events, profiles)
            classes[categories[resolved[2]]["uid"] * 1000 + each["uid"]] = resolved
    attributes, constraints, _ = classes[event["class_uid"]]
    computed = {
        "class_uid": event["class_uid"],
        "category_uid": event["class_uid"] // 1000,
        "type_uid": event["class_uid"] * 100 + event["activity_id"],
    }
    enums = {name: {"enum": {str(number): {}}} for name, number in computed.items()}
    assert all(event[name] == number for name, number in computed.items())
    assert event["metadata"]["version"] == load("version.json")[None]["version"]
    check_object(event, merge(attributes, enums), constraints, profiles, event["unmapped"]["type"])
