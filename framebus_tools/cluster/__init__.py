"""Hosts that share a site's cameras through NATS. docs/cluster.md describes what they keep there."""
