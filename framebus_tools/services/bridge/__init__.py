"""`framebus bridge`: republishes messages to an MQTT broker. `core` is all of it but the sockets."""
