"""The extraction methods, with their parameters resolved for one run. The algorithms themselves are SQL functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from string.templatelib import Template
from typing import ClassVar

from pgoptics.messages import Option
from pgoptics.model.choice import ExtractionMethod
from pgoptics.model.results import ExtractionParameters
from pgoptics.model.templates import join_templates


@dataclass(frozen=True)
class DbscanCut:
    """DBSCAN at the distance `cut`, which is in the run's unit."""

    method: ClassVar[ExtractionMethod] = ExtractionMethod.DBSCAN
    run_id: int
    cut: float

    @property
    def parameters(self) -> ExtractionParameters:
        """The parameters as results report them."""
        return ExtractionParameters(
            run_id=self.run_id, method=self.method.value, cut=self.cut, xi=None, min_cluster_size=None
        )

    def build_label_call(self, **extra_arguments: object) -> Template:
        """Build the call of the public function that returns one row per point."""
        return _build_call(t"optics.dbscan", self.run_id, {"eps": self.cut, **extra_arguments})


@dataclass(frozen=True)
class XiExtraction:
    """ξ extraction. If `min_cluster_size` is None, each group has its own default."""

    method: ClassVar[ExtractionMethod] = ExtractionMethod.XI
    run_id: int
    xi: float
    min_cluster_size: int | None

    @property
    def parameters(self) -> ExtractionParameters:
        """The parameters as results report them."""
        return ExtractionParameters(
            run_id=self.run_id, method=self.method.value, cut=None, xi=self.xi, min_cluster_size=self.min_cluster_size
        )

    def build_label_call(self, **extra_arguments: object) -> Template:
        """Build the call of the public function that returns one row per point."""
        arguments = {"xi": self.xi, "min_cluster_size": self.min_cluster_size, **extra_arguments}
        return _build_call(t"optics.xi", self.run_id, arguments)

    def build_tree_call(self, **extra_arguments: object) -> Template:
        """Build the call of the public function that returns one row per cluster."""
        arguments = {"xi": self.xi, "min_cluster_size": self.min_cluster_size, **extra_arguments}
        return _build_call(t"optics.xi_tree", self.run_id, arguments)


@dataclass(frozen=True)
class HdbscanExtraction:
    """HDBSCAN. If `min_cluster_size` is None, each group has its own default."""

    method: ClassVar[ExtractionMethod] = ExtractionMethod.HDBSCAN
    run_id: int
    min_cluster_size: int | None

    @property
    def parameters(self) -> ExtractionParameters:
        """The parameters as results report them."""
        return ExtractionParameters(
            run_id=self.run_id, method=self.method.value, cut=None, xi=None, min_cluster_size=self.min_cluster_size
        )

    def build_label_call(self, **extra_arguments: object) -> Template:
        """Build the call of the public function that returns one row per point."""
        arguments = {"min_cluster_size": self.min_cluster_size, **extra_arguments}
        return _build_call(t"optics.hdbscan", self.run_id, arguments)

    def build_tree_call(self, **extra_arguments: object) -> Template:
        """Build the call of the public function that returns one row per cluster."""
        arguments = {"min_cluster_size": self.min_cluster_size, **extra_arguments}
        return _build_call(t"optics.hdbscan_tree", self.run_id, arguments)


type Extraction = DbscanCut | XiExtraction | HdbscanExtraction


def format_flags(extraction: Extraction) -> str:
    """Return the flags that select `extraction` in a suggested shell command."""
    match extraction:
        case DbscanCut(cut=cut):
            return f"--cut {cut!r}".removesuffix(".0")
        case XiExtraction(xi=xi):
            method_flag = f"--xi {xi!r}"
        case HdbscanExtraction():
            method_flag = "--hdbscan"
    if extraction.min_cluster_size is None:
        return method_flag
    return f"{method_flag} --min-cluster-size {extraction.min_cluster_size}"


def describe_options(extraction: Extraction) -> Template:
    """Return the options that select `extraction`, for a message in the caller's option syntax."""
    match extraction:
        case DbscanCut(cut=cut):
            return t"{Option.CUT.with_value(cut)}"
        case XiExtraction(xi=xi):
            method_option = Option.XI.with_value(xi)
        case HdbscanExtraction():
            method_option = Option.HDBSCAN.with_value(True)
    if extraction.min_cluster_size is None:
        return t"{method_option}"
    return t"{method_option} {Option.MIN_CLUSTER_SIZE.with_value(extraction.min_cluster_size)}"


def _build_call(function: Template, run_id: int, arguments: Mapping[str, object]) -> Template:
    """Build a call that users can copy: values are literals, names are unquoted, and None selects the default."""
    named_arguments = [Template(name) + t" => {value:l}" for name, value in arguments.items() if value is not None]
    argument_list = join_templates(", ", [t"{run_id:l}", *named_arguments])
    return t"{function:q}({argument_list:q})"
