"""Reading a cluster's messages from NATS. Only `connection`, `login` and `receiver` need the extra `cluster`."""
