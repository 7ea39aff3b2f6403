"""The Triton kernels. Their annotations are Triton's, and their bodies are not Python that mypy could follow."""

from .class_scores import count, scan
from .labels import count_labels
from .queries import describe_top_documents

__all__ = ["count", "count_labels", "describe_top_documents", "scan"]
