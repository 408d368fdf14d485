//! Follows every path through a script that its literal values leave open.

use std::rc::Rc;

use super::Shell;
use super::state::{Outcome, State, Value};
use super::syntax::{Node, Part, Word, is_name, is_name_character};
use crate::Result;
use crate::settings::read::doubt::{Cause, cast_on, is_certain};

impl Shell {
    pub(super) fn run(&mut self, node: &Node, state: State) -> Result<Outcome> {
        self.spend(super::STEP, self.line)?;
        self.nested(self.line, |shell| shell.follow(node, state))
    }

    fn run_if_reached(&mut self, node: &Node, state: Option<State>) -> Result<Outcome> {
        state.map_or_else(|| Ok(Outcome::default()), |state| self.run(node, state))
    }

    fn follow(&mut self, node: &Node, mut state: State) -> Result<Outcome> {
        match node {
            Node::Command(command) => self.command(command, state),
            Node::Sequence(nodes) => {
                let mut outcome = Outcome::new(state, Some(true));
                for (line, node) in nodes {
                    self.line = *line;
                    let state = self.settle(outcome, *line)?;
                    outcome = self.run_if_reached(node, state)?;
                }
                Ok(outcome)
            }
            Node::Chain { first, rest, line } => {
                let mut outcome = self.run(first, state)?;
                for (on_success, node) in rest {
                    let taken =
                        if *on_success { outcome.success.take() } else { outcome.failure.take() };
                    let next = self.run_if_reached(node, taken)?;
                    outcome = self.join_outcomes(outcome, next, *line)?;
                }
                Ok(outcome)
            }
            Node::Not(node) => {
                let Outcome { success, failure } = self.run(node, state)?;
                Ok(Outcome { success: failure, failure: success })
            }
            Node::Subshells(nodes) => {
                for node in nodes {
                    self.run(node, Rc::clone(&state))?;
                }
                Ok(Outcome::new(state, None))
            }
            Node::If { arms, line } => {
                let (mut outcome, mut untaken) = (Outcome::default(), Some(state));
                for (condition, body) in arms {
                    let Outcome { success, failure } = self.run_if_reached(condition, untaken)?;
                    let arm = self.run_if_reached(body, success)?;
                    (outcome, untaken) = (self.join_outcomes(outcome, arm, *line)?, failure);
                }
                self.join_outcomes(outcome, Outcome { success: untaken, failure: None }, *line)
            }
            Node::Case { subject, arms } => self.case(subject, arms, state),
            Node::Loop { each, condition, body, line } => {
                self.repeat(each.as_ref(), condition, body, *line, state)
            }
            Node::Function { name, body } => {
                self.functions.insert(name.clone(), Rc::clone(body));
                Ok(Outcome::new(state, Some(true)))
            }
            Node::Arithmetic { text, line } => {
                self.arithmetic(text, *line, &mut state)?;
                Ok(Outcome::new(state, None))
            }
        }
    }

    /// Casts doubt on the variables that `text` assigns to.
    pub(super) fn arithmetic(&mut self, text: &str, line: u64, state: &mut State) -> Result<()> {
        let plain = ["==", "!=", "<=", ">="]
            .iter()
            .fold(text.to_owned(), |text, test| text.replace(test, " "));
        self.spend(text.len(), line)?;
        for statement in plain.split([',', ';']) {
            let is_step = statement.contains("++") || statement.contains("--");
            let targets = statement.rsplit_once('=').map(|(targets, _)| targets);
            let targets = if is_step { statement } else { targets.unwrap_or_default() };
            for name in targets.split(|c| !is_name_character(c)).filter(|name| is_name(name)) {
                self.assign_unknown(state, name, "arithmetic", line)?;
            }
        }
        Ok(())
    }

    fn case(
        &mut self,
        subject: &Word,
        arms: &[(Vec<Word>, Node)],
        mut state: State,
    ) -> Result<Outcome> {
        let text = self.text(subject, &mut state)?;
        let mut outcome = Outcome::default();
        for (patterns, body) in arms {
            let mut matches = Some(false);
            for pattern in patterns {
                matches = match (matches, equals_pattern(&text, &self.text(pattern, &mut state)?)) {
                    (Some(true), _) | (_, Some(true)) => Some(true),
                    (earlier, this) => earlier.and(this),
                };
            }
            if matches != Some(false) {
                let arm = self.run(body, Rc::clone(&state))?;
                outcome = self.join_outcomes(outcome, arm, subject.line)?;
            }
            if matches == Some(true) {
                return Ok(outcome);
            }
        }
        self.join_outcomes(outcome, Outcome::new(state, Some(true)), subject.line)
    }

    /// Two turns stand for any number: the second starts with all that the first changed in doubt.
    fn repeat(
        &mut self,
        each: Option<&(String, Vec<Word>)>,
        condition: &Node,
        body: &Node,
        line: u64,
        mut state: State,
    ) -> Result<Outcome> {
        if let Some((name, words)) = each {
            let values = self.arguments(words, &mut state)?;
            let is_pattern = |word: &Word| {
                let has = |text: &String| text.contains(['{', '*', '?']);
                word.parts
                    .iter()
                    .any(|part| matches!(part, Part::Text { text, quoted: false } if has(text)))
            };
            let text = match values.as_slice() {
                [only] if !words.iter().any(is_pattern) => only.text.clone(),
                _ => {
                    let all: Vec<_> = values.iter().map(|value| value.text.as_str()).collect();
                    cast_on(&all.join(" "), self.doubt(Cause::Condition, line, name, Some(name))?)
                }
            };
            self.assign(&mut state, name, Value::Text(text), line)?;
        }
        let mut state = Some(state);
        for _ in 0..2 {
            let tested = self.run_if_reached(condition, state)?;
            state = self.settle(tested, line)?;
            self.loops.push(None);
            let turn = self.run_if_reached(body, state.clone());
            let left_early = self.loops.pop().flatten();
            let turn = self.settle(turn?, line)?;
            let turn = self.join(turn, left_early, line)?;
            state = self.join(state, turn, line)?;
        }
        Ok(Outcome { success: state.clone(), failure: state })
    }
}

fn equals_pattern(text: &str, pattern: &str) -> Option<bool> {
    if pattern == "*" {
        return Some(true);
    }
    (is_certain(text) && is_certain(pattern) && !pattern.contains(['*', '?', '[', '(']))
        .then_some(text == pattern)
}

/// The result of `test`, `[` or `[[` on `words`, where that is plain to see.
pub(super) fn test(words: &[&str]) -> Option<bool> {
    if !words.iter().all(|word| is_certain(word)) {
        return None;
    }
    match *words {
        [text] => Some(!text.is_empty()),
        ["-n", text] => Some(!text.is_empty()),
        ["-z", text] => Some(text.is_empty()),
        [left, "=" | "==", right] => equals_pattern(left, right),
        [left, "!=", right] => equals_pattern(left, right).map(|equal| !equal),
        ["!", ref rest @ ..] if rest.len() <= 3 => test(rest).map(|holds| !holds),
        [left, operator, right] => {
            let order = left.parse::<i64>().ok()?.cmp(&right.parse().ok()?);
            match operator {
                "-eq" => Some(order.is_eq()),
                "-ne" => Some(order.is_ne()),
                "-lt" => Some(order.is_lt()),
                "-le" => Some(order.is_le()),
                "-gt" => Some(order.is_gt()),
                "-ge" => Some(order.is_ge()),
                _ => None,
            }
        }
        _ => None,
    }
}
