"""Pure rules: settings, splits, preprocessing, stopping, metrics and intervals."""
