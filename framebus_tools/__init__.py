"""The `framebus` command, the launcher, and the services that are built on `Subscriber`."""
