//! What can go wrong, as data that a caller can match on.

use crate::Extent;

/// The result of a fallible padplan call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why padplan refused. Each message names the setting or line, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or argument has a value that cannot work.
    #[error("{name}: {problem}")]
    Setting {
        /// The variable, engine key or argument.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A value that only the deployment knows was not given.
    #[error("{name} is needed: {hint}")]
    Missing {
        /// The engine key or argument.
        name: String,
        /// Where to find the value.
        hint: String,
    },
    /// A file, or one line of it, cannot be read.
    #[error("{}{problem}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
    Input {
        /// The line, counted from 1, if the fault has one.
        line: Option<u64>,
        /// What is wrong there.
        problem: String,
    },
    /// One of the [`limits`](crate::limits) was passed.
    #[error("{what}: {asked} is over the limit of {limit}")]
    TooLarge {
        /// What was counted.
        what: String,
        /// How many were asked for.
        asked: u64,
        /// How many are allowed.
        limit: u64,
    },
    /// The settings ask for buckets that padplan does not model.
    #[error("{name} asks for {feature}, which padplan does not plan")]
    Unsupported {
        /// The setting that asks.
        name: String,
        /// What it asks for.
        feature: String,
    },
    /// No plan that the runner can load has a warmed bucket for this shape.
    #[error("no plan that the runner can load covers {phase} {shape}: {advice}")]
    Uncoverable {
        /// The phase of the shape.
        phase: String,
        /// A shape that the scheduler can send.
        shape: Extent,
        /// The cause, and the setting to change.
        advice: String,
    },
    /// Too few graphs are allowed for coverage and the blow-up bound.
    #[error(
        "a budget of {asked} graphs is too small for coverage and the blow-up bound; the smallest that works is {smallest}"
    )]
    Budget {
        /// The budget that was given.
        asked: usize,
        /// The smallest budget that works.
        smallest: usize,
    },
    /// The file was written by a later padplan.
    #[error(
        "the file has format {found} and this padplan reads up to format {supported}; upgrade padplan"
    )]
    NewerFormat {
        /// The format of the file.
        found: u64,
        /// The newest format that this version reads.
        supported: u64,
    },
    /// A plan or profile has no phase of this name.
    #[error("there is no phase {name:?}; choose one of: {}", known.join(", "))]
    UnknownPhase {
        /// The name that was asked for.
        name: String,
        /// The names that exist.
        known: Vec<String>,
    },
    /// A reader or writer failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn setting(name: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Setting { name: name.into(), problem: problem.into() }
    }

    pub(crate) fn missing(name: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Missing { name: name.into(), hint: hint.into() }
    }

    pub(crate) fn at_line(line: u64, problem: impl Into<String>) -> Self {
        Self::Input { line: Some(line), problem: problem.into() }
    }

    pub(crate) fn input(problem: impl Into<String>) -> Self {
        Self::Input { line: None, problem: problem.into() }
    }
}
