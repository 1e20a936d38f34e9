"""Offline checks: what Katib's webhook refuses, and what it accepts and then hangs on or drops."""

from dataclasses import replace

from tuneline.tuning.experiment.lint.algorithm_rules import check_algorithms
from tuneline.tuning.experiment.lint.collector_rules import check_collector
from tuneline.tuning.experiment.lint.extra_rules import check_extras
from tuneline.tuning.experiment.lint.findings import Finding, Report, raise_errors
from tuneline.tuning.experiment.lint.search_rules import check_parameters, check_search
from tuneline.tuning.experiment.lint.shape import normalise
from tuneline.tuning.experiment.lint.trial_rules import check_trials
from tuneline.tuning.experiment.manifest import Experiment

__all__ = ["Finding", "Report", "check", "normalise", "raise_errors"]


def check(report: Report, engine: str | None = None) -> list[Finding]:
    """Apply every rule to a normalised Experiment, and give all its findings in the file's order."""
    if report.spec:
        check_search(report)
        check_algorithms(report, check_parameters(report))
        check_trials(report)
        check_collector(report)
        check_extras(report)
    findings = report.findings
    if engine == "embedded":
        # A file may go on to a cluster, so its author still hears of what Katib could not run.
        auto = report.spec.get("algorithm", {}).get("algorithmName") == "auto"
        portable = not (report.generated or auto or Experiment(report.manifest).extras)
        findings = [
            replace(each, severity="warning") if each.katib_only else each
            for each in findings
            if not each.katib_only or (each.severity == "error" and portable)
        ]
    return sorted(findings, key=lambda finding: finding.line or 0)
