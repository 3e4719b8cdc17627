"""A busy database under injected faults, and the checks that nothing was lost."""
