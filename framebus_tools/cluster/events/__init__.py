"""An event's way from a host's tracker, through NATS, to a report."""
