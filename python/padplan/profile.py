"""Layer tables, merged traces, Gaudi's profiler settings and the shapes worth profiling."""

from padplan._native import LayerTable, config, cost_table, layers, merge, shapes, variables

__all__ = ["LayerTable", "config", "cost_table", "layers", "merge", "shapes", "variables"]
