"""The kernel's side of installing packages."""
