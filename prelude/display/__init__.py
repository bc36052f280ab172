"""Rich output: MIME bundles, figures, and what skills emit."""
