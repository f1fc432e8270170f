"""./dev bench: Postern's CPU time beside that of general-purpose servers, in one run."""
