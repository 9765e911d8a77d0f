"""Stateless tensor functions. They import torch and Triton only."""
