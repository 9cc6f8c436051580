"""The JSON forms of options and results.

The keys of `optics.run.options` and `optics.run.delivery` are part of the stored format: `optics.submit` writes them,
and runs of earlier releases contain them. They are the options' public Python keywords.
"""

import json
import math
from collections.abc import Mapping
from typing import Any

from pgoptics.errors import InputError
from pgoptics.model.choice import Choice
from pgoptics.model.option_fields import list_option_fields
from pgoptics.model.options import PublishOptions, RunOptions

type JsonObject = dict[str, Any]

_CHOICE_KEY = "choice"


def encode_infinity(value: Any) -> Any:
    """Copy a JSON-like value, replacing infinity, which JSON lacks, by PostgreSQL's text for it."""
    if isinstance(value, Mapping):
        return {key: encode_infinity(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode_infinity(item) for item in value]
    return "Infinity" if isinstance(value, float) and value == math.inf else value


def format_json(value: Any) -> str:
    """Serialize a result as strict JSON. Values of other types, such as timestamps, become their text."""
    return json.dumps(encode_infinity(value), default=str)


def encode_run_options(options: RunOptions) -> JsonObject:
    """Return the value of `optics.run.options`. An unlimited eps is stored as null."""
    return _encode_fields(options) | ({"eps": None} if options.eps == math.inf else {})


def decode_run_options(stored: Mapping[str, Any]) -> RunOptions:
    """Rebuild the options from `optics.run.options`."""
    return _decode_fields(RunOptions, stored)


def encode_publish_options(options: PublishOptions) -> JsonObject:
    """Return the value of `optics.run.delivery`."""
    return _encode_fields(options) | {_CHOICE_KEY: _encode_fields(options.choice)}


def decode_publish_options(stored: Mapping[str, Any]) -> PublishOptions:
    """Rebuild the options from `optics.run.delivery`."""
    choice = _decode_fields(Choice, stored.get(_CHOICE_KEY, {}))
    return _decode_fields(PublishOptions, {**stored, _CHOICE_KEY: choice})


def _encode_fields(options: object) -> JsonObject:
    keywords = [field.option.keyword for field in list_option_fields(type(options))]
    return {keyword: encode_infinity(getattr(options, keyword)) for keyword in keywords}


def _decode_fields[Options](options_class: type[Options], stored: Mapping[str, Any]) -> Options:
    # An unknown key is an error, so a queued job cannot carry a resource option such as a path or an address.
    try:
        return options_class(**stored)
    except TypeError as error:
        raise InputError(f"cannot read the job's options ({error})", hint="queue it with optics.submit") from None
