//! Helpers shared by the integration tests, property tests and benchmarks.
#![allow(dead_code, reason = "each test target uses a part")]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proptest::test_runner::{Config, RngSeed};

/// A file under `tests/data`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// A file of the public data. Tests that call this are marked `#[ignore]`.
pub fn public_data(name: &str) -> PathBuf {
    Path::new(
        &std::env::var_os("PADPLAN_DATA").expect("set PADPLAN_DATA to the folder of public data"),
    )
    .join(name)
}

/// The cases of `tests/data/golden/<name>.jsonl`.
pub fn golden(name: &str) -> Vec<serde_json::Value> {
    let text = fs::read_to_string(fixture(&format!("golden/{name}.jsonl"))).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The same `cases` on every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more, or for others.
pub fn seeded(cases: u32) -> Config {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    Config {
        cases: number("PROPTEST_CASES").map_or(cases, |cases| cases as u32),
        rng_seed: RngSeed::Fixed(number("PROPTEST_RNG_SEED").unwrap_or(1)),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A scratch folder in which the command runs with an empty environment.
pub struct Sandbox(tempfile::TempDir);

/// What one run of the command did.
#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The command with `args`, which are split as a shell would.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_padplan"));
        command.args(shlex::split(args).unwrap()).current_dir(self.0.path()).env_clear();
        command
    }

    pub fn run(&self, args: &str) -> Run {
        self.run_with_input(args, b"")
    }

    pub fn run_with_input(&self, args: &str, input: &[u8]) -> Run {
        let piped = Stdio::piped;
        let mut child =
            self.command(args).stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
        // The command may stop before it has read everything.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    /// Asserts success.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, 0, "{self:#?}");
        self
    }

    /// Asserts exit status 2 with all of `parts` in the message.
    #[track_caller]
    pub fn refused(self, parts: &[&str]) {
        assert_eq!(self.status, 2, "{self:#?}");
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {:?}", self.stderr);
        }
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
