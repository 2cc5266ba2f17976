"""Tracking, zone and line events, their history, reports and exports. No sockets. Start at `step`."""
