"""One awkward model under `fix` or a generated recipe, judged on edge inputs by onnxruntime."""

import json
import re
from dataclasses import dataclass, replace

import numpy as np
import onnx

import surgery
from tests.robustness.awkward import AwkwardMaker
from tests.robustness.judge import FLOATS, Judge, runner
from tests.robustness.outcomes import Outcome
from tests.support import dims, names

TOLERANCE = 1e-3
STYLES = list(FLOATS) * 3
GROUPS = [
    *("recipe", "barracuda-1.0", "barracuda-3.0", "sentis-2.4", "ml-agents-3", "tflite-micro"),
    *("recipe", "barracuda-1.0", "barracuda-3.0", "sentis-2.1", "ml-agents-2", "tflite-micro"),
]
PLAIN_STEPS = ["fold_constants", "simplify", "simplify", "split_tail", "unroll_recurrent"]
BASIC_OPS = {
    *("Add", "Cast", "Concat", "Constant", "Div", "Exp", "Gather", "Identity", "If", "Log", "Mul"),
    *("NonZero", "ReduceMax", "ReduceSum", "Reshape", "Shape", "Slice", "Sub", "Transpose"),
}


@dataclass
class Trial:
    group: str
    model: onnx.ModelProto
    ports: dict
    steps: list

    def run(self, **options):
        if self.group == "recipe":
            return surgery.apply(self.steps, self.model, **options)
        # Wrapping another trainer's policy counts as inexact, as it guesses the sensors' order.
        is_foreign = "observation" in self.ports
        return surgery.fix(self.model, self.group, allow_inexact=is_foreign, **options)

    def find_witness(self, run, styles=STYLES, rounds_inside=False):
        written = Written(run.contents())
        ports = {name: written.narrowed(name, port) for name, port in self.ports.items()}
        judge = Judge(self.model, ports, TOLERANCE, written.fixed_sizes(ports), rounds_inside)
        witness = judge.find_witness(written.run, styles, names(self.model.graph.output))
        assert judge.compared, "the original ran on none of the inputs"
        return witness


class Written:
    """A result's files, run as their manifest says and under the original's names."""

    def __init__(self, files):
        self.manifest = json.loads(files["model.manifest.json"])
        parts = [self.manifest["model"], self.manifest["tail"]]
        models = [onnx.load_from_string(files[part]) for part in parts if part]
        self.runners = [runner(model) for model in models]
        self.first_name = {now: first for first, now in self.manifest["renamed"].items()}
        self.inputs = {
            self.first_name.get(info.name, info.name): info
            for model in models
            for info in model.graph.input
        }

    def dtype(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self.inputs[name].type.tensor_type.elem_type)

    def narrowed(self, name, port):
        """The port, less the integers that the result's input has no room for."""
        if name in self.inputs and port.dtype is np.int64 and not port.limits:
            if self.dtype(name) == np.int32:
                return replace(port, limits=(-(2**31), 2**31 - 1))
            if self.dtype(name) == np.float32:
                return replace(port, limits=(-(2**24), 2**24))
        return port

    def fixed_sizes(self, ports):
        if not any("fix_shapes" in step for step in self.manifest["steps"]):
            return {}
        return {
            size: now
            for name in ports.keys() & self.inputs.keys()
            for size, now in zip(ports[name].shape, dims(self.inputs[name]), strict=False)
            if isinstance(size, str) and isinstance(now, int) and now
        }

    def run(self, feeds):
        values = {
            self.inputs[name].name: value.astype(self.dtype(name))
            for name, value in feeds.items()
            if name in self.inputs
        }
        for run in self.runners:
            values |= run(values)
        return {self.first_name.get(name, name): value for name, value in values.items()}


def make_trial(seed):
    maker, group = AwkwardMaker(seed), GROUPS[seed % len(GROUPS)]
    model = maker.policy() if group.startswith("ml-agents") else maker.model()
    return Trial(group, model, maker.ports, make_steps(maker, model) if group == "recipe" else [])


def make_steps(maker, model):
    ops = sorted({node.op_type for node in model.graph.node} - BASIC_OPS)
    options = [{"set_opset": {"version": maker.pick([9, 11, 13, 18, 21])}}]
    options += [maker.pick(PLAIN_STEPS), maker.pick(PLAIN_STEPS)]
    options += [{"decompose": {"ops": [maker.pick(ops)]}}] if ops else []
    steps = [options[place] for place in maker.rng.permutation(len(options))[: maker.pick([1, 2])]]
    if maker.rng.random() < 0.3:
        steps.insert(0, {"fix_shapes": {"batch": maker.pick([1, 2, 12])}})
    return steps


def check_edge_trial(seed):
    trial = make_trial(seed)
    try:
        run = trial.run()
    except surgery.SurgeryError as error:
        return Outcome(trial.group, "refused", gist(error))
    verdict = run.verdict
    if verdict.status == "differs":
        # Without a witness of our own it may be a false alarm.
        witness = trial.find_witness(trial.run(verify=False))
        result = "differs, rightly" if witness else "differs, unconfirmed"
        return Outcome(trial.group, result, gist(verdict.first_bad_step), verdict.reason)
    if not run.outcome.files:
        return Outcome(trial.group, "refused", gist(run.findings[0].rule))
    if verdict.status == "conditional" and (witness := trial.find_witness(run, ["ordinary"])):
        result = "conditional, and wrong on ordinary inputs"
        return Outcome(trial.group, result, gist(verdict.conditions[0]), witness.account)
    if verdict.status != "verified":
        cause = gist(verdict.conditions[0] if verdict.conditions else verdict.reason)
        return Outcome(trial.group, verdict.status, cause)
    if witness := trial.find_witness(run):
        if not trial.find_witness(run, rounds_inside=True):
            result = "verified, and a last bit inside an op decides the original's answer"
            return Outcome(trial.group, result, trial.group, witness.account)
        return Outcome(trial.group, "verified and wrong", trial.group, witness.account, failed=True)
    return Outcome(trial.group, "verified" if run.succeeded else "verified, with errors left")


def gist(message):
    """A message without the names and numbers that differ from seed to seed."""
    return re.sub(r'"[^"]*"|\'[^\']*\'|\S*\d\S*', "_", str(message).partition("\n")[0])[:110]
