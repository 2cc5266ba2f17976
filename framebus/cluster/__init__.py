"""Reading a cluster's messages from NATS. Only `connection` and `receiver` need the extra `cluster`."""
