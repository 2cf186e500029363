"""A run's plan and JSON files. This package does not import torch."""
