"""Running inside another program: threads, forks, clocks, imports, descriptors and logging."""
