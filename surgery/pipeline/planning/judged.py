"""The search for repairs where a judge finds the faults: narrow one down, try cures, go on.

A cure is tried in the model itself, on the shortest start that failed. What that start computes is
then known to work, so the next fault is looked for behind it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from surgery.checker import Diagnostic, Fix, Target
from surgery.checker.removal import how_to_avoid
from surgery.core.base.errors import SurgeryError, listing
from surgery.core.contract.steps import Step
from surgery.core.graph import Tensor
from surgery.core.values.conditions import sentences
from surgery.judging.hearing import MORE_CALLS, working_opset
from surgery.judging.judge import Failure, Judge, OutOfCalls
from surgery.judging.narrowing import Fault, find_fault
from surgery.judging.runs import if_possible
from surgery.judging.trial import Piece, Trial
from surgery.pipeline.guard import require_fit_tail
from surgery.pipeline.history import History
from surgery.pipeline.planning.cures import Cures, Lessons
from surgery.pipeline.planning.plan import Plan, Repair
from surgery.pipeline.planning.search import MOST_ROUNDS, fingerprint
from surgery.pipeline.proof import Proof
from surgery.transforms.lower.set_opset import SetOpset
from surgery.verification.samples import LabelledSamples

MOST_NESTED = 2  # faults in what a cure has brought in
MOST_SECOND_LOOKS = 2  # for each fault, the cures whose own faults are repaired in turn


@dataclass(frozen=True)
class Stage:
    """The model after some repairs."""

    history: History
    repairs: tuple[Repair, ...]
    trial: Trial
    working: Sequence[str] = ()  # the tensors that the judge is known to get right


class JudgedSearch(ExitStack):
    def __init__(
        self, judge: Judge, target: Target, samples: LabelledSamples, tolerance: float | None
    ) -> None:
        super().__init__()
        self._judge, self._target = judge, target
        self._samples, self._tolerance = samples, tolerance
        self._lessons = Lessons()
        self.left: Diagnostic | None = None  # the fault that nothing cured

    def repairs(self, history: History) -> Sequence[Repair]:
        """Those that follow the history's steps. If a fault is `left`, they get as far as that."""
        self.left = None
        with if_possible(self._judge):
            return self._search_from(self._stage(history, ()))
        return ()

    def _search_from(self, start: Stage) -> Sequence[Repair]:
        self._best = start
        self._lessons.opsets.add(start.history.program.opset)
        try:
            if not (failure := self._whole(start)):
                return ()
            self.left = Fault(failure).finding()
            general = self._generally_cured(start, self.left)
            if mended := self._mended(general, (), MOST_NESTED):
                self._best, self.left = mended, None
                self._best = self._lightened(general.repairs, start) or mended
        except OutOfCalls:
            self.left = self.left and replace(self.left, help=MORE_CALLS)
        return self._best.repairs

    def _generally_cured(self, stage: Stage, finding: Diagnostic) -> Stage:
        own = stage.history.program.opset
        if (opset := working_opset(self._judge, own)) != own:
            stage = self._applied(stage, Fix(SetOpset(opset)), finding) or stage
        for fix in self._cures(stage).general():
            stage = self._applied(stage, fix, finding) or stage
        return stage

    def _mended(self, stage: Stage, goal: Sequence[str], depth: int) -> Stage | None:
        """Cure one fault after another, until the tensors in `goal` work, or the whole file."""
        for _ in range(MOST_ROUNDS):
            run = stage.trial.run
            if not (failure := stage.trial.part(Piece(goal)) if goal else self._whole(stage)):
                return stage
            working = stage.working if stage.trial.run == run else ()
            fault = find_fault(stage.trial, failure, working, goal)
            self._lessons.working_ops.update(node.op for node in fault.working)
            if not goal:
                help = how_to_avoid(fault.node, stage.trial.program) if fault.node else ""
                self._best, self.left = stage, fault.finding(help=help)
            if not (cured := self._cured(stage, fault, depth)):
                if fault.node and fault.node.op not in self._lessons.working_ops:
                    self._lessons.missing_ops.add(fault.node.op)
                return None
            goal = _successors(goal, stage, cured)
            stage.trial.close()
            stage = cured
        return None

    def _cured(self, stage: Stage, fault: Fault, depth: int) -> Stage | None:
        cures, missing = self._cures(stage), set(self._lessons.missing_ops)
        near_misses: list[Stage] = []
        for tried in self._tries(stage, fault, cures.of):
            if not self._failure_at(tried, fault):
                return self._learnt_from(tried, fault)
            if _has_moved_on(tried, fault):
                near_misses.append(tried)
            else:
                tried.trial.close()
        for tried in near_misses[: MOST_SECOND_LOOKS if depth else 0]:
            goal, working = tried.working, _computed_by_working(fault)
            if mended := self._mended(replace(tried, working=working), goal, depth - 1):
                return self._learnt_from(mended, fault)
        if self._lessons.missing_ops != missing:  # other routes lead around those
            return self._cured(stage, fault, depth)
        tails = self._tries(stage, fault, cures.tail) if depth == MOST_NESTED else ()
        return next((tried for tried in tails if not self._failure_at(tried, fault)), None)

    def _tries(
        self, stage: Stage, fault: Fault, fixes: Callable[[Fault], Sequence[Fix]]
    ) -> Iterator[Stage]:
        """The model after each fix that changes it. `working` is then what has yet to be shown."""
        for fix in fixes(fault):
            if tried := self._applied(stage, fix, fault.finding()):
                self._judge.task = f"trying {fix} on {fault.node or 'the model'}"
                yield replace(tried, working=_successors(fault.frontier, stage, tried))

    def _failure_at(self, stage: Stage, fault: Fault) -> Failure | None:
        return stage.trial.part(Piece(stage.working)) if fault.node else stage.trial.whole()

    def _learnt_from(self, cured: Stage, fault: Fault) -> Stage:
        self._lessons.opsets.add(cured.history.program.opset)
        if fault.node:
            self._lessons.cures[fault.node.full_op] = str(cured.repairs[-1].fix)
        return cured

    def _lightened(self, general: Sequence[Repair], start: Stage) -> Stage | None:
        """The general cures were made on suspicion. All may go, or those that callers notice."""
        noticeable = [each for each in general if each.fix.safety != "exact"]
        for needless in filter(None, [general, noticeable]):
            if stage := self._without(needless, start):
                return stage
        return None

    def _without(self, general: Sequence[Repair], start: Stage) -> Stage | None:
        repairs = tuple(each for each in self._best.repairs if each not in general)
        with suppress(SurgeryError):
            history = start.history.fork()
            history.run(Plan(list(repairs)).steps)
            require_fit_tail(history.program, self._target)
            stage = self._stage(history, repairs)
            self._judge.task = f"trying it without {listing(each.fix for each in general)}"
            return None if stage.trial.whole() else stage
        return None

    def _applied(self, stage: Stage, fix: Fix, finding: Diagnostic) -> Stage | None:
        """None if the fix is refused or changes nothing."""
        history = stage.history.fork()
        with suppress(SurgeryError):
            history.run([Step(step) for step in fix.steps])
            before, after = fingerprint(stage.history.program), fingerprint(history.program)
            if after.tail != before.tail:
                require_fit_tail(history.program, self._target)
            if after != before:
                declared = sentences(history.all_conditions[len(stage.history.all_conditions) :])
                changed = self._stage(history, (*stage.repairs, Repair(fix, (finding,), declared)))
                changed.trial.run = min(stage.trial.run, len(changed.trial.runs) - 1)
                stage.trial.reference.executor.close()
                return changed
        return None

    def _stage(self, history: History, repairs: tuple[Repair, ...]) -> Stage:
        samples = Proof(history, self._samples).carried_samples()
        trial = Trial(
            self._judge, history.program, samples, self._tolerance, history.program.ranges
        )
        self.enter_context(trial).reference.executor.close()
        return Stage(history, repairs, trial)

    def _whole(self, stage: Stage) -> Failure | None:
        self._judge.task = "the whole model"
        return stage.trial.whole()

    def _cures(self, stage: Stage) -> Cures:
        return Cures(stage.history.program, self._target, self._lessons)


def _successors(names: Sequence[str], old: Stage, new: Stage) -> list[str]:
    """The same tensors, or where a step has fused one away, the nearest behind it."""
    before, after = (stage.trial.reference.file.tensors for stage in (old, new))
    waiting: list[Tensor] = [before[name] for name in names]
    for tensor in waiting:  # which grows meanwhile
        if tensor.name not in after:
            readers = (node for node in tensor.consumers if node in old.trial.program.graph.nodes)
            waiting += [t for node in readers for t in node.outputs if t.name and t not in waiting]
    found = (after[tensor.name] for tensor in waiting if tensor.name in after)
    computed = [tensor.name for tensor in found if tensor.producer]
    return computed or (new.trial.reference.file.outputs if names else [])


def _computed_by_working(fault: Fault) -> list[str]:
    return [tensor.name for node in fault.working for tensor in node.outputs if tensor.name]


def _has_moved_on(stage: Stage, fault: Fault) -> bool:
    """Whether the faulty op has gone, so that what still fails is something else."""
    if not fault.node:
        return False
    healthy = {node.name for node in fault.working}
    nodes = stage.trial.nodes_of(Piece(stage.working))
    return all(node.op != fault.node.op for node in nodes if node.name not in healthy)
