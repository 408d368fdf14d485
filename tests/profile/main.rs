//! Layer tables, merged traces and profiler settings.
#![cfg(feature = "cli")]

mod config;
mod layers;
mod merge;
mod shapes;
#[path = "../support/mod.rs"]
mod support;

/// A sandbox with the generated samples of `examples/profile`.
fn sandbox() -> support::Sandbox {
    let sandbox = support::Sandbox::new();
    let samples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/profile");
    for name in ["layers.json", "host.json", "torch.json"] {
        sandbox.write(name, std::fs::read(samples.join(name)).unwrap());
    }
    sandbox
}
