//! Readers of configs, launch scripts and start-up logs.
