"""The bus between decoders and the node: its protocol, sockets, directory and buffers."""
