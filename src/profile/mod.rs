//! Layer tables, merged traces and profiler settings.
