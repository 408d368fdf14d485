"""Layer tables, merged traces, Gaudi's profiler settings and the shapes worth profiling."""

from padplan._native import LayerTable, config, layers, merge, variables

__all__ = ["LayerTable", "config", "layers", "merge", "variables"]
