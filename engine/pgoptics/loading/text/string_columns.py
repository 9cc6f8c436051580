"""Inferring dates in the string columns of typed formats, many of which lack a date or a timestamp type."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgoptics.loading.dataset import Dataset
from pgoptics.loading.names import resolve_name
from pgoptics.loading.text.date_formats import list_date_formats
from pgoptics.loading.text.type_inference import (
    ColumnConverter,
    ColumnTypeInferrer,
    create_converter,
    infer_locale_settings,
)
from pgoptics.loading.text.value_format import NULL_STRING
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.progress import Reporter


def convert_string_columns(dataset: Dataset, options: LoadOptions, reporter: Reporter) -> Dataset:
    """Return `dataset` with its string columns converted as in a CSV file, except that numbers stay text."""
    text_names = {resolve_name(name, dataset.schema.names, Option.TEXT) for name in options.text}
    date_formats = list_date_formats(options.dates)
    inferrers = [
        ColumnTypeInferrer(field.name, [] if field.name in text_names else date_formats, position_noun="row")
        for field in dataset.schema
        if field.type == pa.string()
    ]
    if not inferrers:
        return dataset
    unconsumed_batches = _scan_batches(dataset.iterate_batches(), inferrers)
    locale = infer_locale_settings(inferrers, options, delimiter=",")
    converters = {inferrer.name: create_converter(inferrer, locale, reporter) for inferrer in inferrers}
    schema = pa.schema(
        field.with_type(converters[field.name].arrow_type) if field.name in converters else field
        for field in dataset.schema
    )

    def iterate_batches() -> Generator[pa.RecordBatch]:
        nonlocal unconsumed_batches
        batches = unconsumed_batches or dataset.iterate_batches()
        unconsumed_batches = None
        for batch in batches:
            arrays = [_convert_column(batch[name], converters.get(name)) for name in schema.names]
            yield pa.record_batch(arrays, schema=schema)

    return replace(dataset, schema=schema, iterate_batches=iterate_batches)


def _scan_batches(
    batches: Iterator[pa.RecordBatch], inferrers: Sequence[ColumnTypeInferrer]
) -> Iterator[pa.RecordBatch] | None:
    """Pass `batches` to `inferrers`. If the first has no dates, stop and return all batches, to avoid a second pass."""
    row_count = 0
    for batch in batches:
        row_numbers = np.arange(row_count + 1, row_count + 1 + len(batch))
        for inferrer in inferrers:
            inferrer.add_values(_replace_empty_with_null(batch[inferrer.name]), row_numbers)
            if not inferrer.example:  # a column that is empty in the first batch stays text
                inferrer.formats = []
        if not row_count and not any(inferrer.formats for inferrer in inferrers):
            return chain([batch], batches)
        row_count += len(batch)
    return None


def _convert_column(values: pa.Array, converter: ColumnConverter | None) -> pa.Array:
    if converter is None:
        return values
    if converter.arrow_type != pa.string():
        values = _replace_empty_with_null(values)
    return converter.convert_values(values)


def _replace_empty_with_null(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(values, ""), NULL_STRING, values)
