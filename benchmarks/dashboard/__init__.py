"""The dashboard beside MLflow and Trackio. The method is described in `__main__`."""
