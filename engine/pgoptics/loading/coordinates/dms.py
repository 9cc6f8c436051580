"""Parsing longitudes and latitudes in degrees, minutes and seconds, or with a hemisphere letter."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Per axis, the positive and the negative hemisphere. O is omitted: it is east in German and west in Spanish.
_HEMISPHERES = (("E", "W"), ("N", "S"))

_COMPONENT = r"\d{1,3}(?:[.,]\d+)?"
_ANGLE = (
    rf"(?i)^\s*(?P<prefix>[-−+NSEW]?)\s*(?P<degrees>{_COMPONENT})"
    rf"(?:[°º:\s]+(?P<minutes>{_COMPONENT})(?:['′’:\s]+(?P<seconds>{_COMPONENT}))?)?"
    r"""[°º'′’"″”\s]*(?P<suffix>[NSEW]?)\s*$"""
)


def parse_angles(values: pa.Array, axis: int) -> np.ndarray:
    """Return each string in degrees, or NaN. It may have one sign or one hemisphere letter of `axis` (0 is x)."""
    matches = pc.extract_regex(values.cast(pa.string()), _ANGLE)
    degrees = _parse_component(matches, "degrees")
    minutes = _parse_component(matches, "minutes")
    seconds = _parse_component(matches, "seconds")

    prefixes, suffixes = pc.struct_field(matches, "prefix"), pc.struct_field(matches, "suffix")
    signs = pc.ascii_upper(pc.binary_join_element_wise(prefixes, suffixes, ""))
    positive_letter, negative_letter = _HEMISPHERES[axis]
    is_positive = np.asarray(pc.is_in(signs, pa.array(["", "+", positive_letter])))
    is_negative = np.asarray(pc.is_in(signs, pa.array(["-", "−", negative_letter])))

    has_inner_fraction = ((degrees % 1 > 0) & (minutes + seconds > 0)) | ((minutes % 1 > 0) & (seconds > 0))
    is_in_range = (minutes <= 60) & (seconds <= 60)  # rounding can produce exactly 60
    is_valid = (is_positive | is_negative) & is_in_range & ~has_inner_fraction
    magnitudes = degrees + minutes / 60 + seconds / 3600
    return np.where(is_valid, np.where(is_negative, -magnitudes, magnitudes), np.nan)


def _parse_component(matches: pa.Array, group_name: str) -> np.ndarray:
    """Return a regex group as floats: 0 where it is empty, and NaN where the string did not match."""
    digits = pc.utf8_lpad(pc.struct_field(matches, group_name), 1, "0")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
