"""The launcher's children: how they are started, watched and ended."""
