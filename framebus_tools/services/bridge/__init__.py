"""`framebus bridge`: republishes messages to an MQTT broker. Start with `core`, which has no sockets."""
