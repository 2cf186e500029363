"""The result of a study, as data for a report. The field names are the keys of outcome.json."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from models.metrics.statistics import Estimate


class Interval(BaseModel, ser_json_inf_nan="constants"):
    """A table cell: a mean with its confidence interval."""

    mean: float
    margin: float  # the half-width of the 95% confidence interval; NaN if it cannot be estimated
    p: float | None = None  # the p-value of a difference, Holm-corrected over its table

    @classmethod
    def from_estimate(cls, estimate: Estimate, p_value: float | None = None) -> Self:
        """Create the interval of `estimate`, with the corrected `p_value` if it is a difference."""
        return cls(mean=estimate.value, margin=estimate.margin, p=p_value)


class Table(BaseModel):
    """A table of intervals, with one column per metric."""

    caption: str
    head: str = "system"  # the header of the column of row names
    rows: dict[str, dict[str, Interval]]  # by row name, then by metric name

    @property
    def metrics(self) -> list[str]:
        """The metric names of all rows, in order of first occurrence."""
        return list(dict.fromkeys(name for row in self.rows.values() for name in row))


class Series(BaseModel, ser_json_inf_nan="constants"):
    """The data points of one legend entry in a panel."""

    name: str
    x: list[float] | list[str]
    y: list[float]
    margin: list[float] | None = None  # the half-width of each point's confidence interval
    style: Literal["line", "curve", "reference", "points"] = "line"  # "line" has point markers, "curve" has none


class Panel(BaseModel):
    """One pair of axes in a plot. `x` and `y` are the axis labels."""

    x: str
    y: str
    series: list[Series]
    title: str = ""
    log_y: bool = False


class Plot(BaseModel):
    """One or more panels with a shared caption."""

    caption: str
    panels: list[Panel]


class ClaimResult(BaseModel):
    """A claim's text, the result of its tests, and a summary of the evidence."""

    claim: str
    verdict: Literal["held", "did not hold", "not shown"]
    evidence: str


class CaseEntry(BaseModel):
    """One recommended item in a case."""

    title: str
    detail: str
    is_hit: bool = False  # whether it is a target item


class Case(BaseModel):
    """An example dialogue or user, with each system's recommendations."""

    title: str
    context: list[tuple[str, str]]  # (speaker or label, text)
    lists: dict[str, list[CaseEntry]]  # by system name


class Section(BaseModel):
    """The part of a report for one comparison, feedback loop or search."""

    title: str
    about: str = ""
    verdicts: list[ClaimResult] = Field(default_factory=list)
    plots: list[Plot] = Field(default_factory=list)
    tables: list[Table] = Field(default_factory=list)
    cases: list[Case] = Field(default_factory=list)
    files: dict[str, str] = Field(default_factory=dict)  # the text of extra files in the report directory, by name


class StudyResult(BaseModel):
    """The complete result of a study."""

    title: str
    about: str
    facts: dict[str, str]  # the dataset, folds, seeds and options that were used
    sections: list[Section]
