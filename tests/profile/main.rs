//! Layer tables, merged traces and profiler settings.
#![cfg(feature = "cli")]

mod config;
mod layers;
mod merge;
#[path = "../support/mod.rs"]
mod support;

/// A sandbox with the generated samples of `tests/data/profile`.
fn sandbox() -> support::Sandbox {
    let sandbox = support::Sandbox::new();
    for name in ["layers.json", "host.json", "torch.json"] {
        sandbox.write(name, std::fs::read(support::fixture("profile").join(name)).unwrap());
    }
    sandbox
}
