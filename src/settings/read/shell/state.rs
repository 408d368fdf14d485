//! The variables at one point of a script, and what is left of them where two paths meet.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use itertools::{EitherOrBoth, Itertools};

use super::Shell;
use crate::Result;
use crate::settings::read::doubt::{Cause, cast_on, without_marks};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unset,
    Text(String),
    Array(Vec<String>),
}

#[derive(Clone, Debug)]
pub(super) struct Binding {
    pub value: Value,
    pub is_exported: bool,
    pub line: u64,
}

/// A name that is absent has whatever value the script was started with. `@` holds the arguments.
pub(super) type State = Rc<BTreeMap<String, Rc<Binding>>>;

/// The state if a command succeeds and if it fails; None where that cannot happen.
#[derive(Clone, Default)]
pub(super) struct Outcome {
    pub success: Option<State>,
    pub failure: Option<State>,
}

impl Outcome {
    /// `status` is None if only running the command would tell.
    pub fn new(state: State, status: Option<bool>) -> Self {
        Self {
            success: (status != Some(false)).then(|| Rc::clone(&state)),
            failure: (status != Some(true)).then_some(state),
        }
    }
}

impl Value {
    pub fn elements(&self) -> &[String] {
        match self {
            Self::Unset => &[],
            Self::Text(text) => std::slice::from_ref(text),
            Self::Array(elements) => elements,
        }
    }

    pub fn first(&self) -> &str {
        self.elements().first().map_or("", String::as_str)
    }

    pub fn bytes(&self) -> usize {
        self.elements().iter().map(|element| element.len() + size_of::<String>()).sum()
    }
}

impl Shell {
    pub(super) fn bind(&mut self, state: &mut State, name: &str, binding: Binding) -> Result<()> {
        let copied = if Rc::strong_count(state) > 1 { state.len() } else { 0 };
        self.spend(copied * super::STEP + binding.value.bytes(), binding.line)?;
        Rc::make_mut(state).insert(name.to_owned(), binding.into());
        Ok(())
    }

    /// The state after a command, whichever way it went.
    pub(super) fn settle(&mut self, outcome: Outcome, line: u64) -> Result<Option<State>> {
        self.join(outcome.success, outcome.failure, line)
    }

    pub(super) fn join_outcomes(&mut self, a: Outcome, b: Outcome, line: u64) -> Result<Outcome> {
        Ok(Outcome {
            success: self.join(a.success, b.success, line)?,
            failure: self.join(a.failure, b.failure, line)?,
        })
    }

    /// Keeps what both paths agree on, and casts doubt on the rest.
    pub(super) fn join(
        &mut self,
        a: Option<State>,
        b: Option<State>,
        line: u64,
    ) -> Result<Option<State>> {
        let (a, b) = match (a, b) {
            (Some(a), Some(b)) if !Rc::ptr_eq(&a, &b) => (a, b),
            (a, b) => return Ok(a.or(b)),
        };
        self.spend((a.len() + b.len()) * super::STEP, line)?;
        let mut joined = BTreeMap::new();
        for pair in a.iter().merge_join_by(b.iter(), |(a, _), (b, _)| a.cmp(b)) {
            let (name, binding) = match pair {
                EitherOrBoth::Both((name, a), (_, b)) if Rc::ptr_eq(a, b) || a.value == b.value => {
                    (name, Rc::clone(if a.is_exported { a } else { b }))
                }
                EitherOrBoth::Both((name, a), (_, b)) => (name, self.either(name, a, Some(b))?),
                EitherOrBoth::Left((name, one)) | EitherOrBoth::Right((name, one)) => {
                    (name, self.either(name, one, None)?)
                }
            };
            joined.insert(name.clone(), binding);
        }
        Ok(Some(joined.into()))
    }

    /// The words that both values start with, and then the other words of each, in doubt.
    pub(super) fn either(
        &mut self,
        name: &str,
        a: &Binding,
        b: Option<&Binding>,
    ) -> Result<Rc<Binding>> {
        let line = a.line.max(b.map_or(0, |b| b.line));
        let values = [&a.value, b.map_or(&Value::Unset, |b| &b.value)];
        self.spend(values.iter().map(|value| value.bytes() * 16).sum(), line)?;
        let mark = self.doubt(Cause::Condition, line, name, Some(name))?;
        let is_array = values.iter().any(|value| matches!(value, Value::Array(_)));
        let [ours, theirs] = values.map(|value| match is_array {
            true => value.elements().iter().map(String::as_str).collect_vec(),
            false => value.first().split_ascii_whitespace().collect(),
        });
        let shared = ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours == theirs).count();
        let [our_rest, their_rest] = [&ours, &theirs]
            .map(|words| words[shared..].iter().map(|word| cast_on(word, mark)).collect_vec());
        let mut rest = if self.given.contains_key(name) {
            // The user has said what it holds, so additions that may not happen are left out.
            Vec::new()
        } else if holds_all(&our_rest, &their_rest) {
            our_rest
        } else if holds_all(&their_rest, &our_rest) {
            their_rest
        } else {
            [our_rest, their_rest].concat()
        };
        if rest.is_empty() && shared == 0 && !self.given.contains_key(name) {
            rest.push(mark.to_string());
        }
        let words = ours[..shared].iter().map(|&word| word.to_owned()).chain(rest).collect_vec();
        let value = if is_array {
            Value::Array(words)
        } else {
            let starts_blank = values.iter().any(|value| value.first().starts_with(' '));
            let ends_blank = values.iter().any(|value| value.first().ends_with(' '));
            let blank = |wanted| if wanted { " " } else { "" };
            Value::Text([blank(starts_blank), &words.join(" "), blank(ends_blank)].concat())
        };
        let is_exported = a.is_exported || b.is_some_and(|b| b.is_exported);
        Ok(Binding { value, is_exported, line }.into())
    }
}

/// Whether `others` has no word that `words` lacks. Without this test, each loop would double a value.
fn holds_all(words: &[String], others: &[String]) -> bool {
    let words: HashSet<_> = words.iter().map(|word| without_marks(word)).collect();
    others.iter().all(|other| words.contains(&without_marks(other)))
}
