"""The choice of which clusters to extract from an ordering."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.option_fields import normalize_fields
from pgoptics.model.units import split_distance


class ExtractionMethod(StrEnum):
    """An extraction algorithm. The value is also the name of its SQL function."""

    DBSCAN = "dbscan"
    XI = "xi"
    HDBSCAN = "hdbscan"


@dataclass(frozen=True)
class Choice:
    """Which clusters to extract: a DBSCAN cut, ξ clusters or, by default, HDBSCAN.

    Parameters
    ----------
    cut : float or str, optional
        Extract DBSCAN clusters at a distance such as ``"200m"``, or at a percentile of the core distances such as
        ``"p25"``. A bare number is in the run's unit.
    xi : float, optional
        Extract the valleys whose steep areas have at least this relative slope, between 0 and 1.
    hdbscan : bool, default False
        Extract the most stable clusters at any density, as also happens if neither `cut` nor `xi` is given.
    min_cluster_size : int, optional
        The smallest cluster for `xi` and `hdbscan`. The default is the larger of `min_pts` and √n.

    Raises
    ------
    InputError
        If a value is out of range, or more than one method is chosen.
    """

    cut: Annotated[float | str | None, "DBSCAN at this distance (200m) or percentile of core distances (p25)."] = None
    xi: Annotated[float | None, "Valleys whose steep areas have at least this relative slope (0.05)."] = None
    hdbscan: Annotated[bool, "The most stable clusters at any density. The default."] = False
    min_cluster_size: Annotated[int | None, "Smallest cluster. Default: the larger of min_pts and √n."] = None

    def __post_init__(self) -> None:
        # The SQL functions repeat these checks. Here they reject a run's choice before the ordering is computed.
        normalize_fields(self)
        if [self.cut is not None, self.xi is not None, self.hdbscan].count(True) > 1:
            raise InputError(t"choose one of {Option.CUT}, {Option.XI} and {Option.HDBSCAN}")
        if self.cut is not None:
            self._validate_cut(self.cut)
        if self.xi is not None and not 0 < self.xi < 1:
            raise InputError(t"{Option.XI} must be between 0 and 1, such as 0.05, got {self.xi}")
        if self.min_cluster_size is not None and not 1 <= self.min_cluster_size < 2**63:
            raise InputError(t"{Option.MIN_CLUSTER_SIZE} must be from 1 to 2^63 - 1, got {self.min_cluster_size}")

    def _validate_cut(self, cut: float | str) -> None:
        if self.min_cluster_size is not None:
            raise InputError(
                t"{Option.MIN_CLUSTER_SIZE} requires {Option.XI} or {Option.HDBSCAN}",
                hint="the clusters of a cut follow from the run's min_pts",
            )
        if self.percentile is None and split_distance(cut, Option.CUT)[0] < 0:
            raise InputError(t"{Option.CUT} must be a distance of 0 or more, got {cut}")
        if self.percentile is not None and self.percentile > 100:
            raise InputError(t"{Option.CUT} must be a percentile from p0 to p100, got {cut}")

    @property
    def percentile(self) -> float | None:
        """The number in a cut such as ``"p25"``, or None for any other choice."""
        match = re.fullmatch(r"\s*p(\d+\.?\d*)\s*", str(self.cut), re.IGNORECASE)
        return float(match[1]) if match else None

    @property
    def method(self) -> ExtractionMethod:
        """The algorithm that this choice selects."""
        if self.cut is not None:
            return ExtractionMethod.DBSCAN
        return ExtractionMethod.HDBSCAN if self.xi is None else ExtractionMethod.XI
