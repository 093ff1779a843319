"""The metric model and its implementations: `metrics`, `metrics prove`, the binding rules, and plugins."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import pytest
from plugins import WORST_FACT_METRIC
from support import ROOT, get_public_file, make_metric_policy, parse_matrix, replace_once, run_cli, write_file

import vfr
from vfr.analysis.metrics.compare import compare_metrics
from vfr.evaluators.metric.builtin import weighted_dissent
from vfr.verification.engines import get_default_engine

DISSENT, QUORUM, ERASURE = "dissent-fraction", "strict-quorum-undecodable", "erasure-aware-undecodable"
WEIGHTED = "weighted-dissent"
EXAMPLE_PLUGIN = ROOT / "examples" / "pairwise-metric"


def find_failed_properties(metric):
    result = run_cli("metrics", "prove", "--metric", metric, "--format", "json")
    claims = result.json["metrics"][0]["claims"]
    return result.exit_code, {claim["property"] for claim in claims if claim["declared"] != claim["observed"]}


def test_the_definitions_are_read_from_the_model():
    assert [(definition.id, *definition[2:8], definition.max_checkers) for definition in vfr.metrics()] == [
        (DISSENT, "DisagreementMetric", "factsTimesCheckers", "punitive", True, True, True, None),
        (QUORUM, "UndecodabilityMetric", "facts", "quorumBlocking", False, False, False, 3),
        (ERASURE, "UndecodabilityMetric", "facts", "erasure", False, False, True, None),
        (WEIGHTED, "DisagreementMetric", "factsTimesWeights", "weighted", True, True, True, None),
    ]
    stdout = run_cli("metrics").stdout
    assert all(
        definition.implementation in stdout and definition.incentive in stdout for definition in vfr.metrics()
    )


def test_comparison_marks_value_equal_to_threshold():
    text = "TTT TTT TTT TTF TT_ TF_ F_T T__"
    for matrix_argument in (text, text.lower(), json.dumps(parse_matrix(text))):
        rows = run_cli("metrics", "--matrix", matrix_argument, "--format", "json").json["metrics"]
        scores = [(row["value"], row["fires"], row["on_threshold"]) for row in rows]
        assert scores == [("1/3", True, False), ("3/8", True, False), ("1/4", False, True)]
    lines = run_cli("metrics", "--matrix", text).stdout.splitlines()[1:]
    assert [line.split()[:2] for line in lines] == [[DISSENT, "1/3"], [QUORUM, "3/8"], [ERASURE, "1/4"]]


def test_comparison_on_llmbar_reports_inadmissible_metric():
    scores = compare_metrics(vfr.read_answers(get_public_file("data/llmbar/answers.csv")))
    assert [(score.value, score.fires) for score in scores] == [
        (Fraction(7, 10), True),
        (None, True),
        (Fraction(1, 25), False),
    ]
    assert (
        scores[1].unknown
        in run_cli("metrics", "--answers", get_public_file("data/llmbar/answers.csv")).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--matrix", "TTX"], "'X' is not an answer"),
        (["--matrix", "TTT TT"], "the first row has 3"),
        (["--matrix", "[[true"], "the matrix"),
        (["--matrix", "T", "--threshold", "nan"], "threshold must be a decimal"),
        (["--metric", "majority"], "not an installed metric"),
        (["--metric", DISSENT, "prove"], "after `prove`"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_message):
    exit_code, _, stderr = run_cli("metrics", *arguments)
    assert exit_code == 2 and expected_message in stderr


def test_the_model_is_proved_with_minimal_counterexamples():
    result = vfr.prove()
    assert result and [proof.matrices for proof in result.proofs] == [28911, 3**3 + 3**6 + 3**9, 28911, 28911]
    counterexamples = [
        [re.findall(r"[TF_]+", check.counterexample or "") for check in proof.property_checks]
        for proof in result.proofs
    ]
    assert [list(filter(None, matrices)) for matrices in counterexamples] == [
        [],
        [["TF_", "FF_"], ["FFF"], ["TF_", "TF_TF_"]],
        [["TF", "FF"], ["F"]],
        [],
    ]


@pytest.mark.parametrize(
    ("metric", "edit", "expected_property"),
    [
        (QUORUM, ('Denominator "facts"', 'Denominator "factsTimesCheckers"'), "denominator"),
        (DISSENT, ('Denominator "factsTimesCheckers"', 'Denominator "factsTimesPairs"'), "denominator"),
        (QUORUM, ('nullPolicy "quorumBlocking"', 'nullPolicy "erasure"'), "null policy"),
        (QUORUM, ('nullPolicy "quorumBlocking"', 'nullPolicy "other"'), "null policy"),
        (DISSENT, ('nullPolicy "punitive"', 'nullPolicy "quorumBlocking"'), "null policy"),
        (QUORUM, ("Dissent false", "Dissent true"), "monotone in dissent"),
        (QUORUM, ("saturates false", "saturates true"), "saturates"),
        (QUORUM, ("Invariant false", "Invariant true"), "ensemble-size invariant"),
        (WEIGHTED, ('nullPolicy "weighted"', 'nullPolicy "punitive"'), "null policy"),
        (WEIGHTED, ("= 7/16", "= 1/2"), "worked examples"),
        (DISSENT, ("Invariant true", "Invariant false"), "ensemble-size invariant"),
    ],
)
def test_prove_fails_for_incorrect_attribute(patch_metrics, metric, edit, expected_property):
    patch_metrics(edit=edit)
    assert find_failed_properties(metric) == (1, {expected_property})


@pytest.mark.parametrize(
    ("metric", "implementation", "expected_properties"),
    [
        (DISSENT, lambda row: Fraction(row.count(False), len(row)), {"null policy", "worked examples"}),
        (DISSENT, lambda row: row.count(False), {"codomain"}),
        (
            WEIGHTED,
            lambda row, weights: weighted_dissent(
                row, [(disagree_weight, 0) for disagree_weight, _ in weights]
            ),
            {"dissent-fraction at equal weights", "worked examples"},
        ),
        (DISSENT, lambda row: 1 / row.count(True), {"codomain"}),
        # This implementation has the same five attributes as the correct one.
        (QUORUM, lambda row: max(row.count(True), row.count(False)) < 3, {"worked examples"}),
        (QUORUM, lambda row: row[0] is None or row[0] != row[1], {"symmetric", "worked examples"}),
    ],
)
def test_prove_fails_for_incorrect_implementation(patch_metrics, metric, implementation, expected_properties):
    patch_metrics(code={metric: implementation})
    exit_code, failed_properties = find_failed_properties(metric)
    assert exit_code == 1 and failed_properties >= expected_properties


def test_prove_is_inconclusive_without_admissible_matrix(patch_metrics):
    patch_metrics(replace(WORST_FACT_METRIC, min_checkers=7))
    assert find_failed_properties("worst-fact") == (3, set()) and not vfr.prove("worst-fact")


def make_edited_plugin(old, new):
    return replace(WORST_FACT_METRIC, definition=replace_once(WORST_FACT_METRIC.definition, old, new))


@pytest.mark.parametrize("engine", sorted({get_default_engine(), "pyshacl"}))
@pytest.mark.parametrize(
    ("plugin", "rules"),
    [
        (WORST_FACT_METRIC, set()),
        (replace(WORST_FACT_METRIC, id="worst"), {"BIND-02", "BIND-03"}),
        (replace(WORST_FACT_METRIC, definition=""), {"BIND-03"}),
        (make_edited_plugin("WorstFactMetric", "BadFactMetric"), {"BIND-04"}),
        (make_edited_plugin('vfr:nullPolicy "punitive" ;', ""), {"BIND-05"}),
        (make_edited_plugin("vfr:semantics", "vfr:saturates false ; vfr:semantics"), {"BIND-05"}),
        (make_edited_plugin("vfr:DisagreementMetric", "vfr:ConsensusInadequacyMetric"), {"BIND-05"}),
    ],
)
def test_each_binding_rule_detects_its_violation(patch_metrics, plugin, rules, engine):
    track = vfr.record({"readings": {}}, policy=make_metric_policy())
    patch_metrics(plugin)
    assert {finding.rule for finding in vfr.verify(track, engine=engine).findings} == rules
    if rules:
        assert (run_cli("metrics", "prove").exit_code, run_cli("metrics").exit_code) == (1, 2)


def test_a_metric_that_is_not_a_mean_is_sampled_with_a_seed(patch_metrics):
    patch_metrics(WORST_FACT_METRIC)
    grid = {"p_abstain": [0], "p_dissent": ["0.02", "0.05"], "samples": 400}
    result = vfr.sweep(["worst-fact", DISSENT], **grid)
    for point in result.grid:
        low, high = point.firing_rate["worst-fact"].sample.interval
        assert low < 1 - (1 - float(point.p_dissent)) ** 36 < high
        assert point.disagreement.sample and not point.firing_rate[DISSENT].sample
    assert (
        result
        == vfr.sweep(["worst-fact", DISSENT], **grid)
        != vfr.sweep(["worst-fact", DISSENT], **grid, seed=1)
    )
    options = ("sweep", "--grid", "0.1", "--samples", 50)
    assert set(run_cli(*options, "--format", "json").json["intervals"]) == {
        "firing_rate.worst-fact",
        "disagreement",
    }
    assert "firing_rate.worst-fact.low" in run_cli(*options, "--format", "csv").stdout
    assert "95%" in run_cli(*options).stdout


def test_sampled_reach_is_inconclusive_when_no_matrix_fires(patch_metrics):
    patch_metrics(WORST_FACT_METRIC)
    assert vfr.reach("worst-fact", facts=2, threshold=1)[0].with_abstention.can_fire is False
    (sampled,) = vfr.reach("worst-fact", facts=4, threshold=1)
    assert not sampled.exhaustive and sampled.with_abstention.can_fire is None


def test_asymmetric_metric_is_swept_exactly(patch_metrics):
    patch_metrics(replace(WORST_FACT_METRIC, whole=None, per_fact=lambda row: row[0] is not True))
    result = vfr.sweep([DISSENT, "worst-fact"], facts=1, p_abstain=0, p_dissent=0.2)
    assert result.firing_rate["worst-fact"] == (pytest.approx(0.2), None)
    assert result.disagreement == (pytest.approx(0.8 * (1 - 0.8**2)), None)


def test_a_metric_that_fails_in_a_what_if_is_an_error(patch_metrics, tmp_path):
    vfr.record({"readings": {"disagreement": {"answers": [[True]]}}}, policy=make_metric_policy(), to="t.ttl")
    patch_metrics(replace(WORST_FACT_METRIC, whole=lambda rows: 1.4))
    exit_code, stdout, stderr = run_cli("replay", "t.ttl", "--metric", "worst-fact")
    assert (exit_code, stdout) == (2, "") and "returned 1.4" in stderr


def install_plugin(source, target):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", target, source], check=True, capture_output=True)

    def run_vfr(*arguments, **variables):
        environment = os.environ | {"PYTHONPATH": str(target)} | variables
        command = [sys.executable, "-m", "vfr", *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run_vfr


@pytest.fixture
def plugin_source(tmp_path):
    write_file(tmp_path / "policy.json", make_metric_policy("pairwise-disagreement"))
    write_file(
        tmp_path / "run.json", {"readings": {"disagreement": {"answers": parse_matrix("TTT TTT TTF")}}}
    )
    return shutil.copytree(EXAMPLE_PLUGIN, tmp_path / "source")


@pytest.mark.slow
def test_installed_example_plugin_works_in_each_command(plugin_source, tmp_path):
    run_vfr = install_plugin(plugin_source, tmp_path / "site")
    assert "vfr_pairwise:pairwise_disagreement" in run_vfr("metrics").stdout
    assert run_vfr("metrics", "prove", "--metric", "pairwise-disagreement").returncode == 0
    assert run_vfr("record", "run.json", "--policy", "policy.json", "-o", "t.ttl").returncode == 0
    for engine in {get_default_engine(), "pyshacl"}:
        assert run_vfr("verify", "t.ttl", "--policy", "policy.json", "--engine", engine).returncode == 0
    assert "2/9" in run_vfr("recompute", "t.ttl").stdout
    assert "1/9" in run_vfr("replay", "t.ttl", "--metric", DISSENT, "--threshold", "0.1").stdout
    sweep_output = json.loads(
        run_vfr("sweep", "--facts", 1, "--p-abstain", 0, "--p-dissent", 0.5, "--format", "json").stdout
    )
    assert sweep_output["firing_rate"]["pairwise-disagreement"] == 0.75 and not sweep_output["intervals"]
    # The plugin is not installed in this process.
    assert (
        run_cli("verify", "t.ttl").exit_code == 1
        and "BIND-01" in run_cli("verify", "t.ttl", "--format", "json").rules
    )
    assert run_cli("replay", "t.ttl", "--metric", DISSENT).exit_code == 1


FAULT_INJECTION_SOURCE = """
import dataclasses, os, sys
METRIC = {
    "": lambda: METRIC,
    "large": lambda: dataclasses.replace(METRIC, per_fact=lambda row: 1.4),
    "raises": lambda: dataclasses.replace(METRIC, per_fact=lambda row: 1 / 0),
    "exits": lambda: dataclasses.replace(METRIC, per_fact=lambda row: sys.exit(0)),
    "usurps": lambda: dataclasses.replace(METRIC, id="dissent-fraction"),
    "garbled": lambda: dataclasses.replace(METRIC, definition="not Turtle"),
    "bare": lambda: pairwise_disagreement,
}[os.environ.get("FAULT", "")]()
"""


@pytest.mark.slow
def test_faulty_plugin_fails_without_traceback(plugin_source, tmp_path):
    module = plugin_source / "src" / "vfr_pairwise" / "__init__.py"
    module.write_text(module.read_text() + FAULT_INJECTION_SOURCE)
    run_vfr = install_plugin(plugin_source, tmp_path / "site")
    assert run_vfr("record", "run.json", "--policy", "policy.json", "-o", "t.ttl").returncode == 0
    for fault_name, expected_message in {
        "large": "TYPE-01 metric pairwise-disagreement returned 1.4",
        "raises": "raised ZeroDivisionError",
        "exits": "raised SystemExit",
        "usurps": "takes the id dissent-fraction",
        "bare": "is not a vfr.Metric",
    }.items():
        record_result = run_vfr("record", "run.json", "--policy", "policy.json", FAULT=fault_name)
        assert (record_result.returncode, record_result.stdout) == (
            2,
            "",
        ) and expected_message in record_result.stderr
        for command in (["verify", "t.ttl"], ["metrics", "prove", "--metric", "pairwise-disagreement"]):
            result = run_vfr(*command, FAULT=fault_name)
            assert result.returncode in (1, 2) and "Traceback" not in result.stderr
    assert "not valid Turtle" in run_vfr("verify", "t.ttl", FAULT="garbled").stderr
