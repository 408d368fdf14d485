//! Text that only a running shell would know.
//!
//! Such a piece is one private-use character, its mark, in an otherwise ordinary string. Marks survive word
//! splitting, `eval` and JSON, so a doubt is an error only if it ends up in a value that is needed.

use std::collections::HashMap;

use itertools::Itertools;

use crate::Result;
use crate::limits::at_most;

const FIRST_MARK: u32 = 0xF_0000;
const MAX_DOUBTS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    /// `$NAME` with no earlier assignment.
    Unset,
    /// Any expansion but `$NAME` and `${NAME}`.
    Expansion,
    /// A value that differs between the branches of a condition or the turns of a loop.
    Condition,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Doubt {
    pub cause: Cause,
    pub line: u64,
    /// What the script says there.
    pub written: String,
    /// The variable that settles it when given with `-e`.
    pub variable: Option<String>,
}

/// The doubts of one file.
#[derive(Debug, Default)]
pub(super) struct Doubts {
    file: String,
    all: Vec<Doubt>,
    index: HashMap<Doubt, usize>,
}

impl Doubts {
    pub fn new(file: &str) -> Self {
        Self { file: file.to_owned(), ..Self::default() }
    }

    /// The source of a value on `line`.
    pub fn place(&self, line: u64) -> String {
        if line == 0 { self.file.clone() } else { format!("{}:{line}", self.file) }
    }

    pub fn mark(&mut self, doubt: Doubt) -> Result<char> {
        let index = *self.index.entry(doubt).or_insert_with_key(|doubt| {
            self.all.push(doubt.clone());
            self.all.len() - 1
        });
        let index = at_most("expansions in a script", index as u64, MAX_DOUBTS)?;
        Ok(char::from_u32(FIRST_MARK + index as u32).unwrap_or(char::MAX))
    }

    /// The first doubt in `text`.
    pub fn find(&self, text: &str) -> Option<&Doubt> {
        text.chars().find_map(|mark| self.all.get(index_of(mark)?))
    }

    /// Notes that giving `variable` settles those doubts in its `value` that nothing else does.
    pub fn assigned_to(&mut self, variable: &str, value: &str) {
        for index in value.chars().filter_map(index_of) {
            if let Some(doubt) = self.all.get_mut(index) {
                doubt.variable.get_or_insert_with(|| variable.to_owned());
            }
        }
    }

    /// `text` as the script wrote it.
    pub fn show(&self, text: &str) -> String {
        let shown = text.chars().map(|c| match index_of(c).and_then(|index| self.all.get(index)) {
            Some(doubt) if doubt.cause == Cause::Condition => String::new(),
            Some(doubt) => doubt.written.clone(),
            None => c.to_string(),
        });
        shown.collect()
    }

    /// Why `setting` cannot be read from `text`, and what to give instead: a variable, or else `remedy`.
    pub fn explain(&self, text: &str, setting: &str, remedy: &str) -> Option<String> {
        let Doubt { cause, line, written, variable } = self.find(text)?;
        let why = match cause {
            Cause::Unset => format!("needs {written}, which the file does not set"),
            Cause::Expansion => format!("needs {written}, which only a shell can work out"),
            Cause::Condition => format!("depends on how a condition or loop sets {written}"),
        };
        let by_variable = variable.as_ref().map(|name| format!("-e {name}=VALUE"));
        let ways = by_variable.as_deref().into_iter().chain([remedy]).dedup().join(" or ");
        Some(format!("{}: line {line}: {setting} {why}; pass it with {ways}", self.file))
    }
}

fn index_of(mark: char) -> Option<usize> {
    u32::from(mark).checked_sub(FIRST_MARK).map(|index| index as usize)
}

pub(super) fn is_mark(c: char) -> bool {
    index_of(c).is_some()
}

pub(super) fn is_certain(text: &str) -> bool {
    text.is_ascii() || !text.contains(is_mark)
}

pub(super) fn without_marks(text: &str) -> String {
    text.replace(is_mark, "")
}

/// `text` with a doubt on every word, and at its end.
pub(super) fn cast_on(text: &str, mark: char) -> String {
    let marked = |word: &str| {
        if word.ends_with(is_mark) { word.to_owned() } else { format!("{word}{mark}") }
    };
    let words = text.split_ascii_whitespace().map(marked).join(" ");
    if words.is_empty() { mark.to_string() } else { words }
}
