"""Finds a way to run a model that passes the self-check."""

import logging
from collections.abc import Iterable, Iterator

from common.errors import MAY_BE_WRONG, UsageError
from infer_node.memory.interface import Importer
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.network import Network
from infer_node.stage.engine import Engine
from infer_node.stage.plan import Plan
from infer_node.stage.self_check.check import Fault, SelfCheck

log = logging.getLogger(__name__)

Route = tuple[Importer, Plan]


def checked_engine(network: Network, check: SelfCheck, asked: Route, others: Iterable[Route]) -> tuple[Engine, str]:
    """The first engine that passes, or else the one that was asked for. The text is a warning for the status."""
    others = iter(others)
    try:
        engine = Engine(network, *asked)
    except UsageError as error:  # a secondary model has no device option of its own
        if not (isinstance(network, Classifier) and (working := _first_that_passes(network, check, None, others))):
            raise
        log.warning("%s", outcome := f"{error}. So it runs {working.route}")
        return working, "" if working.plan.device == asked[1].device else outcome
    if not (fault := check.fault_of(engine)):
        return engine, ""
    problem = f"{network.name} fails its self-check {engine.route}: {fault.reason}"
    if working := _first_that_passes(network, check, _other_build(engine, fault), others):
        outcome = f"{problem}. So it runs {working.route}"
        log.warning("%s%s", outcome, ". Set --precision f32 to go there at once" if fault.nan else "")
        return working, "" if working.plan.device == engine.plan.device else outcome
    warning = f"{MAY_BE_WRONG}: {problem}"
    log.warning("%s. Run `framebus doctor`. Only --frames auto falls back", warning)
    return engine, warning


def _first_that_passes(
    network: Network, check: SelfCheck, first: Route | None, routes: Iterator[Route]
) -> Engine | None:
    """Tries each route in turn. One that fails is first built again, uncached or in f32, if that may help."""
    route = first or next(routes, None)
    while route:
        try:
            engine = Engine(network, *route)
            if not (next_fault := check.fault_of(engine)):
                return engine
            log.info("it also fails %s: %s", engine.route, next_fault.reason)
            route = _other_build(engine, next_fault) or next(routes, None)
        except UsageError as error:  # an NPU has no f32, for one
            log.info("%s", error)
            route = next(routes, None)
    return None


def _other_build(engine: Engine, fault: Fault) -> Route | None:
    if fault.pixels:
        return None
    if engine.from_cache and (engine.plan.f32 or not fault.nan):
        return engine.importer, engine.plan.uncached()
    return None if engine.plan.f32 else (engine.importer, engine.plan.in_f32())
