"""`framebus bridge`: republishes messages to an MQTT broker. Only `broker` and `service` have sockets."""
