"""The kinds of memory that frames arrive in. Above these interfaces the node has one code path for all."""
