"""Questions on models that are too wide to contract whole: proven best assignments, and bounds."""
