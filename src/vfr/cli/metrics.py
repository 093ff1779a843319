"""`vfr metrics`, with `prove` and `reach`."""

import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import click
from click.core import ParameterSource

from vfr.analysis.metrics.compare import MetricDefinition, MetricScore, compare_metrics
from vfr.analysis.metrics.compare import metrics as definitions
from vfr.analysis.metrics.prove import PropertyCheck
from vfr.analysis.metrics.prove import prove as prove_metrics
from vfr.analysis.metrics.reach import reach as reach_metrics
from vfr.cli import analysis, options
from vfr.cli.answers import import_options
from vfr.cli.output import print_json, print_line, print_table, show_progress
from vfr.core.formatting import format_value
from vfr.importers import read_answers
lazy from vfr.cli.json_output.metrics import (
    serialize_definitions,
    serialize_proofs,
    serialize_reach,
    serialize_scores,
)

_EXIT_CODES = {"passed": 0, "failed": 1, "cantTell": 3}
_OUTCOME_LABELS = {
    "passed": "model and code agree",
    "failed": "model and code DIFFER",
    "cantTell": "not checked, as it admits no ensemble small enough",
}


@click.group(invoke_without_command=True)
@click.option("--matrix", metavar="TEXT", help="A word for each fact, of T, F and _ (cannot tell); or JSON.")
@import_options
@analysis.threshold_option
@analysis.metric_option
@options.make_format_option()
@click.pass_context
def metrics(
    ctx: click.Context,
    /,
    matrix: str | None,
    path: str | None,
    threshold: str | None,
    policy: str | None,
    variable: str | None,
    metric: tuple[str, ...],
    output_format: str,
    **import_arguments: Any,
) -> None:
    """List the metrics' definitions or, given a matrix, show what each makes of it.

    \b
    Example:
      vfr metrics
      vfr metrics --matrix "TTT TF_ T__" --threshold 0.25
    """
    if ctx.invoked_subcommand:
        if any(ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in ctx.params):
            raise click.UsageError(f"Put the options after `{ctx.invoked_subcommand}`.")
        return
    if matrix is not None and path:
        raise click.UsageError("Give --matrix or --answers, not both.")
    if not path and any(import_arguments.values()):
        raise click.UsageError("--from, --columns, --checkers, --blank and --cutoff require --answers.")
    if matrix is None and not path:
        _print_definitions(definitions(metric), output_format)
        return
    answers = read_answers(path, **import_arguments) if path else matrix
    settings = analysis.with_defaults({"threshold": threshold, "policy": policy, "variable": variable})
    resolved_threshold = settings["threshold"]
    scores = compare_metrics(
        answers, threshold=resolved_threshold, metric=metric, policy=policy, variable=variable
    )
    _print_scores(scores, resolved_threshold, output_format)


def _print_definitions(metric_definitions: list[MetricDefinition], output_format: str) -> None:
    if output_format == "json":
        print_json(serialize_definitions(metric_definitions))
        return
    for index, definition in enumerate(metric_definitions):
        min_count, max_count = definition.min_checkers, definition.max_checkers
        sizes = (
            f"{min_count} or more"
            if max_count is None
            else str(max_count)
            if max_count == min_count
            else f"{min_count} to {max_count}"
        )
        rows = {
            "counts": definition.semantics,
            "incentive": definition.incentive,
            "denominator": definition.denominator,
            "null policy": definition.null_policy,
            "monotone in dissent": format_value(definition.monotone_in_dissent),
            "saturates": format_value(definition.saturates),
            "ensemble-size invariant": format_value(definition.ensemble_size_invariant),
            "checkers": sizes,
            "implementation": definition.implementation,
        }
        if index:
            print_line()
        print_table((definition.id, definition.branch), [(f"  {name}", text) for name, text in rows.items()])


def _print_scores(scores: list[MetricScore], threshold: str, output_format: str) -> None:
    if output_format == "json":
        print_json(serialize_scores(scores, threshold))
        return

    def format_row(score: MetricScore) -> tuple[str, ...]:
        note = f": {score.unknown}" if score.unknown else ": exactly on the threshold" * score.on_threshold
        value = ("-", "-") if score.value is None else (str(score.value), f"{float(score.value):.4f}")
        return score.metric, *value, ("fires" if score.fires else "does not fire") + note

    print_table(("metric", "value", "", f"gate > {threshold}"), map(format_row, scores))


@metrics.command()
@analysis.metric_option
@options.make_format_option()
def prove(metric: tuple[str, ...], output_format: str) -> None:
    """Check what the model declares of each metric against its running code. Exits 1 where they differ.

    It tries every matrix of up to three facts by three checkers, and wider ones of up to nine answers.

    \b
    Example:
      vfr metrics prove
    """
    with show_progress("Proved"):
        result = prove_metrics(metric)
    if output_format == "json":
        print_json(serialize_proofs(result))
    else:
        for finding in result.binding:
            print_line(finding)
        for proof in result.proofs:
            print_line(f"{proof.metric}: {_OUTCOME_LABELS[proof.outcome]} ({proof.matrices:,} matrices)")
            print_table(
                ("property", "model", "code", "counterexample"),
                map(_format_check_row, proof.property_checks),
                "  ",
            )
    sys.exit(_EXIT_CODES[result.outcome])


def _format_check_row(check: PropertyCheck) -> tuple[str, ...]:
    observed = format_value(check.observed) + ("" if check.declared == check.observed else " (DIFFERS)")
    return check.property, format_value(check.declared), observed, check.counterexample or ""


@metrics.command()
@analysis.metric_option
@analysis.shape_options
@analysis.threshold_option
@options.make_format_option()
def reach(output_format: str, **settings: Any) -> None:
    """Show the values that each metric can take, and so whether a gate can fire at all.

    \b
    Example:
      vfr metrics reach --checkers 3 --facts 4
    """
    settings = analysis.with_defaults(settings)
    results = reach_metrics(**settings)
    if output_format == "json":
        print_json(serialize_reach(results, settings))
        return
    print_line(f"{analysis.format_settings(settings)}.")
    for result in results:
        print_line()
        print_line(f"{result.metric} {result.verdict}.")
        if result.admissible:
            prefix = "" if result.exhaustive else "at least "
            gate_behavior = "stays quiet" if result.quiet_when_all_disagree else "fires"
            print_line(f"  without abstention: {prefix}{_format_values(result.without_abstention.values)}")
            print_line(f"  with abstention: {prefix}{_format_values(result.with_abstention.values)}")
            print_line(f"  when every checker disagrees: {result.all_disagree}, and the gate {gate_behavior}")


def _format_values(values: Sequence[Fraction]) -> str:
    if len(values) <= 13:
        return ", ".join(map(str, values))
    return f"{', '.join(map(str, values[:4]))}, ... {values[-2]}, {values[-1]} ({len(values):,} values)"
