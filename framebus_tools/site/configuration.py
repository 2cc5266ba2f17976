"""Combines a site with the flags and the environment into what the node is given."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from framebus_tools.site.document import Fault
from framebus_tools.site.keys import ANALYSIS_KEYS, MODEL_KEYS
from framebus_tools.site.reading import Site
from framebus_tools.site.sharding import Shard
from infer_node.configuration import AnalysisSettings, Configuration, Origin


def configure(site: Site, given: Mapping[str, Any], shard: Shard, serial: int = 0) -> Configuration:
    """For this host's cameras. A missing model is added to the site's faults."""
    top, names = site.options | dict(given), list(filter(shard.has, site.analysis_options))
    without_model = [name for name, own in site.analysis_options.items() if not (own.get("model") or top.get("model"))]
    # A `model` that is written but could not be read has its fault already.
    unset = [name for name in without_model if site.key_for(name, "model") not in site.lines]
    if not (top.get("model") or "model" in site.lines) and len(unset) == len(site.analysis_options):
        if site.lines or not site.faults:  # else the file could not be read at all
            site.faults.append(Fault(f"--model is missing: give it, or put `model` in {site.path}"))
    else:
        site.faults += [
            site.fault(f"cameras.{name}", "needs a model: give it one, or put one at the top") for name in unset
        ]
    return Configuration(
        _analysis(site, top, given, None) if top.get("model") else None,
        {name: site.cameras[name] for name in names if name in site.cameras},
        {name: _analysis(site, top, given, name) for name in names if name not in without_model},
        serial,
        hashlib.sha256(" ".join([site.digest, *names]).encode()).hexdigest()[:6],  # a variable may name a camera
    )


def _analysis(site: Site, top: dict[str, Any], given: Mapping[str, Any], camera: str | None) -> AnalysisSettings:
    """A camera's keys override the top's. The top's `labels`, `family` and the like are only for its model."""
    own = site.analysis_options[camera] if camera else {}
    if "model" in own and top.get("model") and os.path.realpath(own["model"]) != os.path.realpath(top["model"]):
        top = {key: value for key, value in top.items() if key not in MODEL_KEYS}
    written = {key: key for key in ANALYSIS_KEYS & top.keys() - given.keys()}
    written |= {key: f"cameras.{camera}.{key}" for key in own}
    origins = {key: Origin(site.path, site.lines[place], place) for key, place in written.items()}
    analysis = AnalysisSettings.of(top | own)
    wanted = replace(analysis.filter, ignore=site.ignored.get(camera or "", ()))
    return replace(analysis, filter=wanted, origins=origins)
