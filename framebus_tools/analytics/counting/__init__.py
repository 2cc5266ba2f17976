"""From messages to stored and published events: what the service, `run --track` and a recount share."""
