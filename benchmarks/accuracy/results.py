"""The results of the benchmark's rows, as JSON values and as Markdown."""

import statistics
from dataclasses import dataclass, field


@dataclass
class RowResult:
    """The measurements of one row, the runs that they come from, and the peers' tuning trials."""

    measurements: list = field(default_factory=list)
    runs: list = field(default_factory=list)
    peers: dict = field(default_factory=dict)

    def add_runs(self, runs):
        """Record the summary of each `FinishedRun` in `runs`, and return `runs`."""
        self.runs += [run.get_summary() for run in runs]
        return runs

    def add_measurements(self, system, seed_metrics, notes=None):
        """Record each measure of `seed_metrics`, which has one dict for each seed. `notes` maps a measure to a text."""
        for measure in seed_metrics[0]:
            values = [metrics[measure] for metrics in seed_metrics]
            deviation = statistics.stdev(values) if len(values) > 1 else None
            summary = {"mean": statistics.fmean(values), "standard deviation": deviation, "values": values}
            self.measurements.append(
                {"system": system, "measure": measure, **summary, "note": (notes or {}).get(measure)}
            )


def format_table(headings, rows):
    """Return a Markdown table."""
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (headings, ["---"] * len(headings), *rows))


def format_measurement(measurement):
    """Return the table cells of one entry of `RowResult.measurements`."""
    deviation = measurement["standard deviation"]
    return [
        measurement["system"],
        measurement["measure"],
        f"{measurement['mean']:.4f}",
        "" if deviation is None else f"{deviation:.4f}",
        len(measurement["values"]),
        measurement["note"] or "",
    ]


def format_results(results_by_row):
    """Return one Markdown table of the measurements, and one of the runs' training times."""
    measurement_rows = [
        [name, *format_measurement(measurement)]
        for name, result in results_by_row.items()
        for measurement in result.measurements
    ]
    run_rows = [
        [name, run["run"], run["plan"]["seed"], run["device"], round(run["seconds"])]
        for name, result in results_by_row.items()
        for run in result.runs
    ]
    headings = ["row", "system", "measure", "mean", "standard deviation", "seeds", "published figure or note"]
    run_headings = ["row", "run", "seed", "device", "seconds"]
    return f"{format_table(headings, measurement_rows)}\n\n{format_table(run_headings, run_rows)}"
