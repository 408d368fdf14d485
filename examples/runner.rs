//! A runner in miniature: it plans its own axes, warms them, and serves steps without compiling again.
//!
//!     cargo run --example runner --no-default-features

use std::collections::BTreeSet;
use std::error::Error;

use padplan::ladder::Rule;
use padplan::runtime::{Guard, Mode, Recorder, pad_tokens};
use padplan::settings::Axis;
use padplan::{Extent, Plan, Runner, Settings};

const MAX_TOKENS: u64 = 1024;
const FILLER: u32 = 0;

/// Stands for a device that compiles a graph for each new length.
#[derive(Default)]
struct Model {
    compiled: BTreeSet<usize>,
}

impl Model {
    fn forward(&mut self, tokens: &[u32]) -> u32 {
        self.compiled.insert(tokens.len());
        tokens.iter().sum()
    }
}

fn size(bucket: Extent) -> u64 {
    bucket.size().expect("a custom axis has plain sizes")
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut settings = Settings::new(Runner::Custom);
    let rule = Rule::Tokens { min: 16, max: MAX_TOKENS, gap: 256 };
    settings.axes.insert("tokens".to_owned(), Axis::Rule(rule));
    let plan = Plan::new(&settings)?;

    let (mut model, mut buffer) = (Model::default(), [FILLER; MAX_TOKENS as usize]);
    let mut recorder = Recorder::new(plan.clone());
    let guard = Guard::new(plan, Mode::Strict);
    guard.warm_up(|step| {
        model.forward(&buffer[..size(step.shape) as usize]);
        Ok::<_, std::io::Error>(())
    })?;
    let warmed = model.compiled.len();

    for step in 1..=300 {
        let (prompt, decoding) = (vec![7; step * 37 % 900], vec![9; step % 64]);
        let tokens = (prompt.len() + decoding.len()) as u64;
        let bucket = size(guard.admit("tokens", tokens)?.bucket);
        let padded = pad_tokens(&mut buffer, &[&prompt, &decoding], bucket, FILLER)?;
        assert_eq!(model.forward(padded), prompt.iter().chain(&decoding).sum::<u32>());
        recorder.record("tokens", tokens)?;
    }

    assert_eq!(model.compiled.len(), warmed, "a step compiled after warm-up");
    let sizes = recorder.histogram().distinct();
    println!("served {} steps of {sizes} sizes on {warmed} graphs", recorder.recorded());
    Ok(())
}
