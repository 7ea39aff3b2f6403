"""Groups that were logged before a copy of the monitor gained dimensions. They read as None in the new ones."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from ...compose.collection_spec import CollectionSpec, MemberStates
from ...compose.group_spec import NAMES, SHAPE, GroupSpec, key_schema
from ...compose.keyed import KeyedSpec
from ...errors import InputError
from ...inputs.batch import Schema
from ...state.keys import Keys
from .cells import group_key_of

_KIND = "type of keys in column {} of by="


def group_facts(schema: Schema) -> Schema:
    """Return what a schema says of `by=`."""
    return {fact: value for fact, value in schema.items() if "by=" in fact}


def other_facts(schema: Schema) -> Schema:
    return {fact: value for fact, value in schema.items() if "by=" not in fact}


def _names(schema: Schema) -> list[str]:
    return list(json.loads(str(schema.get(NAMES, "[]"))))


def _width(schema: Schema) -> int:
    last = str(schema.get(SHAPE, "0")).split()[-1]
    return int(last) if last.isdigit() else 1


def _has_tuples(schema: Schema) -> bool:
    return "tuple" in str(schema.get(SHAPE))


def _places(names: list[str], width: int, form: Schema) -> list[int]:
    """Return where each earlier dimension is in `form`. Those with no names are the first."""
    return [*map(_names(form).index, names)] if names else [*range(width)]


def with_earlier_groups(form: Schema, earlier: Schema) -> Schema:
    """Return the form of a copy's first predictions, or refuse them if the copied groups cannot take it."""
    if NAMES not in form and NAMES in earlier and form[SHAPE] == earlier[SHAPE]:
        form = form | {NAMES: earlier[NAMES]}
    names, width = _names(earlier), _width(earlier)
    if not set(names) <= set(_names(form)) or (width, _has_tuples(earlier)) > (_width(form), _has_tuples(form)):
        had = ", ".join(names) or earlier[SHAPE]
        raise InputError(
            f"lacks a dimension of the monitor that this one was copied from ({had}). Give them all.", "by"
        )
    for old, new in enumerate(_places(names, width, form)):
        if (kind := earlier.get(_KIND.format(old))) and form.get(_KIND.format(new), kind) != kind:
            raise InputError(f"must have {kind} in column {new}, as the copied groups do.", "by")
        form = form | ({_KIND.format(new): kind} if kind else {})
    return form


def widened_key(group: str, form: Schema) -> Any:
    """Return a group's key, as a GroupBy of this form has it, from its text."""
    key = group_key_of(group)
    parts = key if isinstance(key, list) else [key]
    if not _has_tuples(form) or (isinstance(key, list) and len(key) == _width(form)):
        return tuple(key) if isinstance(key, list) else key
    names = [*json.loads(group)] if group.startswith("{") else []
    known = dict(zip(_places(names, len(parts), form), parts, strict=True))
    return tuple(map(known.get, range(_width(form))))


def widened(spec: Any, state: Any, form: Schema) -> Any:
    """Return the state with all the dimensions of `form`."""
    if SHAPE not in form or state.schema.get(SHAPE, form[SHAPE]) == form[SHAPE]:
        return state
    if isinstance(spec, CollectionSpec):
        return MemberStates([widened(*pair, form) for pair in zip(spec.members, state.members, strict=True)])
    assert isinstance(spec, KeyedSpec)
    if not len(state.keys):
        return replace(state, schema=other_facts(state.schema) | group_facts(form))
    if not isinstance(spec, GroupSpec):
        members = widened(spec.template, state.members, form)
        return replace(state, members=members, schema=other_facts(state.schema) | members.schema, total=None)
    values, codes = [np.array([None])] * _width(form), [np.zeros(len(state.keys), np.int64)] * _width(form)
    for old, new in enumerate(_places(_names(state.schema), len(state.keys.codes), form)):
        values[new], codes[new] = state.keys.values[old], state.keys.codes[old]
    keys, names = Keys(tuple(values), tuple(codes), True), {NAMES: form[NAMES]} if NAMES in form else {}
    return spec.rekeyed(state, keys, other_facts(state.schema) | key_schema(keys) | names)
