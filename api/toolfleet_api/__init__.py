"""Resource models, config formats and the resolver between them. No I/O."""
