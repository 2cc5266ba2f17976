"""Inspects, edits and builds a model's OpenVINO graph, before it is compiled for the device."""
