//! Calls, and the variables that last only as long as a call or a command.
//!
//! `local` can stand under a condition, so what it hides is kept in the state itself, under a key that is no name.

use std::rc::Rc;

use itertools::Itertools;

use super::state::{Binding, Outcome, State, Value};
use super::{STEP, Shell};
use crate::Result;
use crate::settings::read::arguments::Arg;

/// A function that is being followed.
pub(super) struct Frame {
    name: String,
    /// The state at the `return`s seen so far.
    returned: Option<State>,
}

impl Shell {
    /// Follows a function. Without `args`, its arguments are unknown.
    pub(super) fn call(
        &mut self,
        name: &str,
        args: Option<&[Arg]>,
        before: State,
    ) -> Result<Outcome> {
        let is_recursive = self.frames.iter().any(|frame| frame.name == name);
        let Some(body) = self.functions.get(name).cloned().filter(|_| !is_recursive) else {
            return Ok(Outcome::new(before, None));
        };
        self.called.insert(name.to_owned());
        let (line, mut state) = (self.line, Rc::clone(&before));
        if let Some(args) = args {
            self.set_arguments(&mut state, args)?;
        }
        self.frames.push(Frame { name: name.to_owned(), returned: None });
        let outcome = self.run(&body, state)?;
        if let Some(at_end) = self.settle(outcome, line)? {
            self.return_with(at_end)?;
        }
        let Some(mut after) = self.frames.pop().and_then(|frame| frame.returned) else {
            return Ok(Outcome::default());
        };
        self.restore(&mut after, &before, ["@"].into_iter())?;
        Ok(Outcome::new(after, None))
    }

    pub(super) fn set_arguments(&mut self, state: &mut State, args: &[Arg]) -> Result<()> {
        let value = Value::Array(args.iter().map(|arg| arg.text.clone()).collect());
        self.bind(state, "@", Binding { value, is_exported: false, line: self.line })
    }

    /// The keys for the value that the local `name` hides, and for a flag that it does so on every path.
    fn hidden_keys(&self, name: &str) -> [String; 2] {
        ["hides", "is"].map(|role| format!("{} {role} {name}", self.frames.len()))
    }

    /// Makes `name` local to the current function, if there is one. False if it already is.
    pub(super) fn make_local(&mut self, state: &mut State, name: &str) -> Result<bool> {
        let [hidden, flag] = self.hidden_keys(name);
        if self.frames.is_empty() || state.contains_key(&flag) {
            return Ok(false);
        }
        let unwritten = |value| Binding { value, is_exported: false, line: 0 };
        let outer = state.get(name).map_or(unwritten(Value::Unset), |outer| Binding::clone(outer));
        self.bind(state, &hidden, outer)?;
        self.bind(state, &flag, unwritten(Value::Unset)).map(|()| true)
    }

    /// Leaves the current function, bringing back what its locals hid.
    pub(super) fn return_with(&mut self, mut state: State) -> Result<()> {
        self.spend(state.len() * STEP, self.line)?;
        let [start, _] = self.hidden_keys("");
        let locals = state.keys().filter_map(|key| key.strip_prefix(&start)).map(str::to_owned);
        for name in locals.collect_vec() {
            let variables = Rc::make_mut(&mut state);
            let [outer, flag] = self.hidden_keys(&name).map(|key| variables.remove(&key));
            let (Some(outer), inner) = (outer, variables.remove(&name)) else { continue };
            if flag.is_some_and(|flag| flag.value != Value::Unset) {
                variables.insert(name.clone(), self.either(&name, &outer, inner.as_deref())?);
            } else if outer.value != Value::Unset || outer.line != 0 {
                variables.insert(name, outer);
            }
        }
        let Some(mut frame) = self.frames.pop() else { return Ok(()) };
        frame.returned = self.join(frame.returned, Some(state), self.line)?;
        self.frames.push(frame);
        Ok(())
    }

    pub(super) fn restore<'a>(
        &mut self,
        state: &mut State,
        before: &State,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        self.spend(state.len() * STEP, self.line)?;
        for name in names {
            match before.get(name) {
                Some(binding) => Rc::make_mut(state).insert(name.to_owned(), Rc::clone(binding)),
                None => Rc::make_mut(state).remove(name),
            };
        }
        Ok(())
    }
}
