"""What every feature of the kernel builds on: the namespace, interrupts, streams, errors and the host's channels."""
