"""What leaves the workspace: bundles, ONNX models and tables of predictions."""
