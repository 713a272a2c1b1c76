"""The shipped rules stay short, and the facts and the `unless` that keep them so mean what the docs say."""

import inspect
import itertools

import pytest
from click.testing import CliRunner

from llama_watchdog.cli.main import cli
from llama_watchdog.engine.expr.checker import Checker
from llama_watchdog.engine.expr.evaluator import Compiler
from llama_watchdog.engine.expr.syntax import Binary, Call, ExpressionError, Literal, Name, Unary, parse
from llama_watchdog.engine.expr.windows import is_about
from llama_watchdog.engine.facts import FACTS, RULE_SIGNALS, sources_of
from llama_watchdog.engine.rules.loader import is_test_file, load_rules
from llama_watchdog.engine.testing.format import read_timelines
from llama_watchdog.model.catalogue import SIGNALS
from llama_watchdog.model.units import BOOLEAN, TEXT
from llama_watchdog.shipped import shipped_folder
from llama_watchdog.userfiles.document import Document
from llama_watchdog.userfiles.problems import BadInputError
from tests.support.rules import Clockwork, own_rules

MOST_CLAUSES = 8
MOST_DEFAULTS = 98
# Their clauses compare with thresholds, which belong in YAML, or repeat one filter in several windows.
LONG_RULES = {
    "below-expected": 28,
    "vram-spill": 28,
    "prompt-cache-miss": 27,
    "model-too-large": 20,
    "probe-slows-with-depth": 20,
    "vram-pressure": 20,
    "gpu-clock-stuck": 14,
    "context-growth": 13,
    "pcie-link-degraded": 12,
    "sustained-slowdown": 12,
}


def joints(node, lets):
    """Each `and`, `or`, `unless` and fallback that is no constant, in windows too, with a let counted at each use."""
    match node:
        case Name(name=name) if name in lets:
            return joints(parse(lets[name]), lets)
        case Unary():
            return joints(node.operand, lets)
        case Binary():
            return (node.operator in ("and", "or")) + joints(node.left, lets) + joints(node.right, lets)
        case Call():
            falls_back = node.function == "default" and not isinstance(node.arguments[1], Literal)
            return falls_back + sum(joints(part, lets) for part in (*node.arguments, node.where))
    return 0


def test_no_rule_gains_clauses():
    clauses = {rule.id: 1 + joints(parse(rule.spec.when), rule.spec.let) for rule in load_rules()}
    assert {rule: count for rule, count in clauses.items() if count > MOST_CLAUSES} == LONG_RULES


def test_the_rules_seldom_choose_among_sources():
    texts = [path.read_text() for path in shipped_folder("rules").glob("*.yaml") if not is_test_file(path)]
    assert "".join(texts).count("default(") <= MOST_DEFAULTS


def evaluator(text):
    evaluate = Compiler().compile(Checker().expression(text).node)
    return lambda values: evaluate(values, [])


# Each fact in the rule language, whose logic of unknowns it must follow.
SEES_GPU = "(server.gpu_found unless server.software_gpu and not known(fit.vram_free))"
MEANINGS = {
    "server.latest_decode_rate": "default(server.decode_rate, request.decode_rate)",
    "server.vram_held": "default(server.vram, server.vram_at_most)",
    "config.chat_context": "default(config.slot_context, config.context)",
    "server.usable_cores": "default(server.fast_cores, default(host.cpu_cores, server.cpus / 2))",
    "server.has_gpu": f"default({SEES_GPU} or host.gpus > 0, default({SEES_GPU}, host.gpus > 0))",
    "server.gpu_may_be_hidden": "known(config.gpu_variables) unless host.gpus == 0 or server.gpu_found",
    "server.gpu_failed": """(known(server.gpu_problem) or server.gpu_may_be_hidden)
        and default(server.gpu_layers == 0, default(not server.gpu_found, known(server.gpu_problem)))""",
    "server.uses_gpu": "default(server.gpu_layers > 0, default(server.gpu_found, server.vram > 0))",
    "server.partly_on_gpu": """default(server.gpu_layers > 0 and server.gpu_layers < model.layers,
        server.offloaded > 0 and server.offloaded < 100%
        unless known(server.offloaded) and (config.experts_on_cpu or config.weights_on_cpu))""",
    "server.all_on_gpu": """default(server.gpu_layers >= model.layers,
        default(server.offloaded == 100%, config.gpu_layers >= model.layers))""",
    "fit.experts_pushed_out": """default(config.experts_on_cpu and fit.remedy in ["context", "cache"], false)
        unless known(config.cpu_expert_layers) or known(config.tensor_overrides) or known(fit.weights_gpu)""",
    "fit.short_of_room": """default(server.out_of_memory, false) or (fit.experts_pushed_out
        or server.gpu_layers < model.layers and default(server.gpu_found, server.gpu_layers > 0)
        unless server.was_all_on_gpu or fit.remedy == "none")""",
    "server.placed_for_gpu_attention": """server.flash_attention and server.gpu_layers == model.layers
        unless config.experts_on_cpu or fit.kv_gpu == 0""",
    "config.has_attention_kernel": """default(config.cache_types_native,
        config.cache_type_k == config.cache_type_v or server.backend not in ["cuda", "rocm"])""",
    "request.new_reading_time": "request.reading_time - default(request.repeat_time, 0)",
    "request.length": "request.prompt_tokens + request.cached_tokens",
    "request.command": 'default(request.client, "CLIENT")',
    "request.shared": "default(not request.alone, false)",
    "request.fair": "default(request.alone and request.generated_tokens >= 16, true)",
    "request.reading_time": """default(request.prefill_time,
        request.first_token_time - default(request.load_time, 0) - default(request.queue_time, 0))""",
}
SAMPLES = {
    "server.offloaded": (0.0, 0.5, 1.0),
    "request.generated_tokens": (15.0, 16.0),
    "model.layers": (4.0,),
    "server.gpu_layers": (0.0, 2.0, 4.0),
    "config.cpu_expert_layers": (2.0,),
    "fit.weights_gpu": (2.0,),
    "fit.remedy": ("none", "context", "cache", "layers"),
    "config.tensor_overrides": ("exps=CPU",),
}


def samples(name):
    signal = SIGNALS[name]
    usual = signal.choices or {BOOLEAN: (True, False), TEXT: ("a", "b")}.get(signal.unit, (0.0, 2.0, 4.0))
    return (None, *SAMPLES.get(name, usual))


@pytest.mark.parametrize("name", FACTS)
def test_a_fact_has_its_meaning_whatever_is_unknown(name):
    fact, meaning, sources = evaluator(name), evaluator(MEANINGS[name]), sorted(sources_of(name))
    for case in itertools.product(*map(samples, sources)):
        values = {source: value for source, value in zip(sources, case, strict=True) if value is not None}
        assert fact(values) == meaning(values), values


@pytest.mark.parametrize("fact", FACTS.values(), ids=FACTS)
def test_a_fact_declares_its_inputs_and_hides_no_signal(fact):
    assert len(fact.inputs) == len(inspect.signature(fact.compute).parameters)
    assert set(fact.inputs) <= RULE_SIGNALS.keys()
    assert fact.name not in SIGNALS


@pytest.mark.parametrize(
    ("name", "values", "estimate", "is_marked"),
    [
        ("server.latest_decode_rate", {"request.decode_rate": 9.0}, "decode_rate", True),
        ("server.latest_decode_rate", {"request.decode_rate": 9.0, "server.decode_rate": 9.0}, "decode_rate", False),
        ("request.reading_time", {"request.first_token_time": 9.0, "request.load_time": 2.0}, "load_time", True),
        ("request.reading_time", {"request.prefill_time": 9.0, "request.load_time": 2.0}, "load_time", False),
    ],
)
def test_a_fact_is_an_estimate_only_if_it_rests_on_one(name, values, estimate, is_marked):
    assert is_about(evaluator(name)(values | {"request.estimated": estimate})) == is_marked


def test_a_rule_follows_a_facts_inputs_and_a_lost_one_is_no_cure(tmp_path):
    (rule,) = own_rules(tmp_path, "rules: [{id: few, when: server.usable_cores < 4, title: t, fix: x}]")
    assert rule.signals == {"server.fast_cores", "host.cpu_cores", "server.cpus"}
    clock = Clockwork([rule]).run(2, {"server.fast_cores": 2.0, "host.cpu_cores": 8.0})
    assert clock.run(2, {"server.fast_cores": None, "host.cpu_cores": 8.0}).sent == ["few"]
    assert clock.run(2, {"server.fast_cores": 4.0, "host.cpu_cores": 8.0}).sent == ["few", "few resolved"]


def test_a_test_that_sets_a_fact_is_told_what_to_set():
    document = Document("a.test.yaml", "tests: {mine: {a: [{request.fair: true, expect: quiet}]}}")
    with pytest.raises(BadInputError, match=r"so set those: request\.alone, request\.generated_tokens"):
        list(read_timelines(document, ["mine"]))


def test_facts_and_exceptions_can_be_looked_up():
    assert "request.fair" in CliRunner().invoke(cli, ["signals", "fair"]).output
    text = CliRunner().invoke(cli, ["explain", "cpu-build-slow"]).output
    assert "request.fair: Its speed is a fair measure" in text
    assert 'unless server.launcher == "ollama"' in text


@pytest.mark.parametrize("exception", [True, False, None])
@pytest.mark.parametrize("condition", [True, False, None])
def test_only_a_known_exception_counts(condition, exception, tmp_path):
    values = {"server.busy": condition, "server.stopped": exception}
    assert evaluator("server.busy unless server.stopped")(values) is (False if exception else condition)
    fix = "[{unless: server.stopped, text: a}, {if: server.busy, unless: server.stopped, text: b}]"
    (rule,) = own_rules(tmp_path, f"rules: [{{id: mine, when: server.up, title: t, fix: {fix}}}]")
    assert [step.applies(values, []) for step in rule.fix] == [not exception, bool(condition and not exception)]


def test_unless_binds_loosest_and_takes_a_condition():
    assert parse("a or b unless c or d > 5 unless unless_e") == parse("((a or b) unless (c or d > 5)) unless unless_e")
    with pytest.raises(ExpressionError, match="where a condition is needed"):
        Checker().condition("server.busy unless gpu.temperature")
