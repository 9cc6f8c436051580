"""Resolving the CRS that a user or a file declares to an SRID of the server."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pgoptics.db.connection import Connection
from pgoptics.db.spatial_ref_sys import fetch_coordinate_system
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.runtime.optional_dependencies import import_optional_dependency

_AUTHORITY_CODE = re.compile(r"(?:urn:ogc:def:crs:)?(?:(?P<authority>\w+):(?:[\d.]*:)?)?(?P<number>\d{1,9})", re.I)
_WGS_84_ALIASES = frozenset({"ogc:crs84", "crs84", "ogc:crs84h", "wgs84", "wgs 84", "epsg:4979"})

CRS_HINT = t"pass the CRS, as in {Option.CRS.with_value('EPSG:27700')}, or {Option.CRS.with_value('none')}"


@dataclass(frozen=True)
class Crs:
    """A CRS that the server has."""

    srid: int
    is_angular: bool
    """Whether coordinates are longitudes and latitudes."""


NO_CRS = Crs(0, is_angular=False)
WGS_84 = Crs(4326, is_angular=True)


def resolve_crs(connection: Connection, declaration: str | int) -> Crs:
    """Resolve AUTHORITY:code, an SRID, "none", WKT or PROJJSON."""
    name, code = parse_crs_declaration(str(declaration).strip())
    if code.lower() in ("none", "0"):
        return NO_CRS
    if code.lower() in _WGS_84_ALIASES:
        return WGS_84
    match = _AUTHORITY_CODE.fullmatch(code)
    srid = _find_srid(connection, match["authority"], int(match["number"])) if match else None
    if srid is None:
        raise InputError(f"the CRS {name[:80]!r} is not in spatial_ref_sys", hint=CRS_HINT)
    system = fetch_coordinate_system(connection, srid)
    return Crs(srid, is_angular=system.is_geographic and not system.is_mercator)


def parse_crs_declaration(declaration: str) -> tuple[str, str]:
    """Return a name to display, and the code of the horizontal CRS, which is empty if it cannot be identified."""
    if declaration.startswith("{"):
        return _parse_projjson(declaration)
    if '["' in declaration:
        return _parse_wkt(declaration)
    return declaration, declaration


def identify_crs(crs: Any) -> str:
    """Return the code of the CRS in PROJ's database that equals the horizontal part of a `pyproj.CRS`, or ""."""
    horizontal_crs = crs.sub_crs_list[0] if crs.is_compound else crs
    return ":".join(horizontal_crs.to_authority("EPSG") or horizontal_crs.to_authority() or ())


def _parse_projjson(declaration: str) -> tuple[str, str]:
    try:
        definition = json.loads(declaration)
        horizontal_definition = definition.get("components", [definition.get("source_crs", definition)])[0]
        name = str(horizontal_definition.get("name", ""))
        code = _get_declared_code(horizontal_definition, definition)
    except ValueError, LookupError, AttributeError, TypeError:
        return declaration, ""
    # A declared code avoids importing pyproj, which takes longer than loading a small file.
    # pyproj treats JSON with a proj or init key as a PROJ string, which can name a file to open.
    if code or "proj" in definition or "init" in definition:
        return name, code
    crs = _create_pyproj_crs(declaration)
    return name, "" if crs is None else identify_crs(crs)


def _parse_wkt(declaration: str) -> tuple[str, str]:
    name = declaration.split('"')[1]
    if name.lower().startswith("undefined"):  # GeoPackage's placeholders for a missing CRS
        return name, "none"
    crs = _create_pyproj_crs(declaration)
    if crs is None:
        return name, ""
    horizontal_crs = crs.sub_crs_list[0] if crs.is_compound else crs
    if horizontal_crs.is_bound:  # it has TOWGS84 parameters
        horizontal_crs = horizontal_crs.source_crs
    return name, _get_declared_code(horizontal_crs.to_json_dict(), crs.to_json_dict()) or identify_crs(crs)


def _create_pyproj_crs(declaration: str) -> Any:
    """Return the `pyproj.CRS` for PROJJSON or WKT, or None if it is invalid. Nothing else reaches PROJ's parser."""
    pyproj = import_optional_dependency("pyproj", "files")
    constructor = pyproj.CRS.from_json if declaration.startswith("{") else pyproj.CRS.from_wkt
    try:
        return constructor(declaration)
    except pyproj.exceptions.CRSError:
        return None


def _get_declared_code(horizontal_definition: Any, definition: Any) -> str:
    """Return the identifier in PROJJSON objects. The parts of a compound CRS that has an identifier have none."""
    identifier = horizontal_definition.get("id") or definition.get("id") or horizontal_definition.get("ids", [None])[0]
    return f"{identifier['authority']}:{identifier['code']}" if identifier else ""


def _find_srid(connection: Connection, authority: str | None, number: int) -> int | None:
    if authority is None:
        condition = t"srid = {number}"
    else:
        condition = t"upper(auth_name) = upper({authority}) AND auth_srid = {number}"
    [(srid,)] = connection.execute(t"SELECT min(srid) FROM spatial_ref_sys WHERE {condition:q}")
    return srid
