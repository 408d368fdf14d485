//! Assignments, and the commands of the shell itself.

use std::rc::Rc;

use itertools::Itertools;

use super::state::{Binding, Outcome, State, Value};
use super::syntax::{Command, Form, Part, Word, is_name, split_assignment};
use super::{Shell, flow};
use crate::settings::is_bucket_variable;
use crate::settings::read::arguments::Arg;
use crate::settings::read::doubt::{Cause, without_marks};
use crate::{Error, Result};

/// `ENV` is a Dockerfile's `export`.
const DECLARATIONS: [&str; 6] = ["export", "declare", "typeset", "local", "readonly", "ENV"];
/// A script that goes on after these takes for granted that they work.
const SUCCEEDING: [&str; 10] =
    ["true", ":", "cd", "echo", "printf", "mkdir", "sleep", "ulimit", "pushd", "popd"];

/// The name that `word` assigns to, and whether it adds to the old value.
fn target(word: &Word) -> Option<(&str, bool)> {
    let (left, _) = word.start().split_once('=')?;
    let name = left.trim_end_matches('+');
    let whole = name.split_once('[').map_or(name, |(array, _)| array);
    is_name(whole).then_some((whole, whole != left))
}

impl Shell {
    /// Sets a variable, unless `-e` has.
    pub(super) fn assign(
        &mut self,
        state: &mut State,
        name: &str,
        value: Value,
        line: u64,
    ) -> Result<()> {
        if self.given.contains_key(name) {
            return Ok(());
        }
        value.elements().iter().for_each(|text| self.doubts.assigned_to(name, text));
        self.overwrite(state, name, value, line)
    }

    fn overwrite(&mut self, state: &mut State, name: &str, value: Value, line: u64) -> Result<()> {
        let is_exported = self.exports_all || state.get(name).is_some_and(|old| old.is_exported);
        self.bind(state, name, Binding { value, is_exported, line })
    }

    pub(super) fn assign_unknown(
        &mut self,
        state: &mut State,
        name: &str,
        by: &str,
        line: u64,
    ) -> Result<()> {
        let mark =
            self.doubt(Cause::Expansion, line, &format!("{name} as {by} sets it"), Some(name))?;
        self.assign(state, name, Value::Text(mark.into()), line)
    }

    pub(super) fn export(&mut self, state: &mut State, name: &str) -> Result<()> {
        match state.get(name).filter(|binding| !binding.is_exported) {
            Some(old) => {
                self.bind(state, name, Binding { is_exported: true, ..Binding::clone(old) })
            }
            None => Ok(()),
        }
    }

    /// Sets and exports `NAME=value`. False if `arg` is no such thing.
    pub(super) fn pass(&mut self, state: &mut State, arg: &Arg) -> Result<bool> {
        let Some((name, value)) = split_assignment(&arg.text) else { return Ok(false) };
        self.assign(state, name, Value::Text(value.to_owned()), arg.line)?;
        self.export(state, name)?;
        Ok(true)
    }

    fn assignment(
        &mut self,
        word: &Word,
        name: &str,
        appends: bool,
        state: &mut State,
    ) -> Result<()> {
        let old = state.get(name).filter(|_| appends).map_or(Value::Unset, |old| old.value.clone());
        let value = if let Some(Part::Array(words)) = word.parts.last() {
            let added = self.arguments(words, state)?.into_iter().map(|arg| arg.text);
            Value::Array(old.elements().iter().cloned().chain(added).collect())
        } else {
            let text = self.text(word, state)?;
            let (left, added) = text.split_once('=').unwrap_or_default();
            if left.contains('[') {
                let mark = self.doubt(Cause::Expansion, word.line, left, None)?;
                let all = old.elements().iter().map(String::as_str).chain([added]);
                Value::Array(all.map(|element| format!("{element}{mark}")).collect())
            } else {
                let joined = [old.first(), added].concat();
                match old {
                    Value::Array(all) => {
                        Value::Array([joined].into_iter().chain(all.into_iter().skip(1)).collect())
                    }
                    _ => Value::Text(joined),
                }
            }
        };
        let extends_itself = word.parts.len() > 2
            && word.parts.iter().any(|part| {
                matches!(part, Part::Expansion { form: Form::Plain(used), .. } if used == name)
            });
        if appends || extends_itself {
            self.overwrite(state, name, value, word.line)
        } else {
            self.assign(state, name, value, word.line)
        }
    }

    pub(super) fn command(&mut self, command: &Command, mut state: State) -> Result<Outcome> {
        // A prompt that was copied with the line.
        let words = match command.words.as_slice() {
            [prompt, rest @ ..] if prompt.bare() == Some("$") => rest,
            all => all,
        };
        let prefix = words.iter().map_while(|word| Some((word, target(word)?))).collect_vec();
        let rest = &words[prefix.len()..];
        let first = rest.first().and_then(Word::bare).unwrap_or_default();
        if DECLARATIONS.contains(&first) {
            self.declare(first, &rest[1..], &mut state)?;
            return Ok(Outcome::new(state, Some(true)));
        }
        let args = match first {
            "[[" => rest
                .iter()
                .map(|word| Ok(Arg { text: self.text(word, &mut state)?, line: word.line }))
                .collect(),
            _ => self.arguments(rest, &mut state),
        }?;
        let before = (!args.is_empty() && !prefix.is_empty()).then(|| Rc::clone(&state));
        for &(word, (name, appends)) in &prefix {
            self.assignment(word, name, appends, &mut state)?;
            if before.is_some() {
                self.export(&mut state, name)?;
            }
        }
        let input = match command.input.as_ref().and_then(|input| input.get()) {
            Some(word) => Some(Arg { text: self.text(word, &mut state)?, line: word.line }),
            None => None,
        };
        if let (Some(input), Some(output), "cat") = (&input, &command.output, first) {
            let path = self.text(output, &mut state)?;
            self.files.insert(self.file_name(&path), input.clone());
        }
        let names = prefix.iter().map(|&(_, (name, _))| name);
        let has_settings = before.is_some() && names.clone().any(is_bucket_variable);
        let mut outcome = self.invoke(&args, input.as_ref(), has_settings, state)?;
        if let Some(before) = before {
            for state in [&mut outcome.success, &mut outcome.failure].into_iter().flatten() {
                self.restore(state, &before, names.clone())?;
            }
        }
        Ok(outcome)
    }

    fn declare(&mut self, command: &str, words: &[Word], state: &mut State) -> Result<()> {
        let has = |letter| {
            words.iter().any(|word| word.start().starts_with('-') && word.start().contains(letter))
        };
        let exports = ["export", "ENV"].contains(&command) || has('x');
        let is_local = !exports && command != "readonly" && !has('g') || command == "local";
        if let ("ENV", [name, value]) = (command, words)
            && let Some(name) = name.bare().filter(|name| is_name(name))
        {
            let text = format!("{name}={}", self.text(value, state)?);
            return self.pass(state, &Arg { text, line: value.line }).map(drop);
        }
        for word in words {
            let mut names = Vec::new();
            let bare = word.bare().filter(|name| is_name(name));
            let local = bare.or(target(word).map(|(name, _)| name)).filter(|_| is_local);
            if let Some(name) = local
                && self.make_local(state, name)?
                && bare.is_some()
            {
                self.assign(state, name, Value::Unset, word.line)?;
            }
            if let Some((name, appends)) = target(word) {
                self.assignment(word, name, appends, state)?;
                names.push(name.to_owned());
            } else {
                for arg in self.arguments(std::slice::from_ref(word), state)? {
                    if let Some((name, value)) = split_assignment(&arg.text) {
                        self.assign(state, name, Value::Text(value.to_owned()), arg.line)?;
                    } else if arg.text.starts_with(|c: char| c == '=' || c.is_ascii_digit()) {
                        return Err(Error::at_line(arg.line, "write NAME=VALUE without spaces"));
                    } else if without_marks(&arg.text).is_empty() {
                        self.unread(&arg);
                    }
                    names.extend(arg.text.split('=').next().map(str::to_owned));
                }
            }
            if exports {
                names.iter().try_for_each(|name| self.export(state, name))?;
            }
        }
        Ok(())
    }

    fn invoke(
        &mut self,
        args: &[Arg],
        input: Option<&Arg>,
        has_settings: bool,
        mut state: State,
    ) -> Result<Outcome> {
        let Some((first, rest)) = args.split_first() else {
            return Ok(Outcome::new(state, Some(true)));
        };
        let (name, line) = (without_marks(&first.text), first.line);
        let texts = rest.iter().map(|arg| arg.text.as_str()).collect_vec();
        let names = texts.iter().copied().filter(|text| is_name(text));
        let status = match name.as_str() {
            _ if self.functions.contains_key(&name) => return self.call(&name, Some(rest), state),
            "exit" | "return" | "break" | "continue" => return self.leave(&name, state),
            "[" | "[[" | "test" => flow::test(texts.strip_suffix(&["]"]).unwrap_or(&texts)),
            "false" => Some(false),
            "eval" => {
                let script = Arg { text: texts.join(" "), line };
                return self.run_text(&script, state);
            }
            "source" | "." => {
                match texts.first().and_then(|path| self.files.get(&self.file_name(path))) {
                    Some(script) => return self.run_text(&script.clone(), state),
                    None => {
                        rest.iter()
                            .take(1)
                            .filter(|path| !path.text.ends_with("activate"))
                            .for_each(|path| self.unread(path));
                        Some(true)
                    }
                }
            }
            "unset" => {
                for name in names {
                    self.assign(&mut state, name, Value::Unset, line)?;
                }
                Some(true)
            }
            "read" | "readarray" | "mapfile" | "getopts" => {
                for variable in names {
                    self.assign_unknown(&mut state, variable, &name, line)?;
                }
                None
            }
            "printf" if texts.len() > 1 && texts[0] == "-v" => {
                self.assign_unknown(&mut state, texts[1], "printf", line)?;
                Some(true)
            }
            "let" => self.arithmetic(&texts.join(","), line, &mut state).map(|()| None)?,
            "shift" => self.shift(&texts, &mut state).map(|()| Some(true))?,
            "set" => self.set(rest, &mut state).map(|()| Some(true))?,
            _ if SUCCEEDING.contains(&name.as_str()) => Some(true),
            // `NAME = value`, as some readers of .env files allow.
            _ if is_name(&name) && texts.first().is_some_and(|text| text.starts_with('=')) => {
                let value = texts.join(" ")[1..].trim().to_owned();
                self.assign(&mut state, &name, Value::Text(value), line).map(|()| Some(true))?
            }
            _ => {
                self.program(args, input, has_settings, Rc::clone(&state))?;
                None
            }
        };
        Ok(Outcome::new(state, status))
    }

    fn leave(&mut self, command: &str, state: State) -> Result<Outcome> {
        if command == "return" && !self.frames.is_empty() {
            self.return_with(state)?;
        } else if let Some(earlier) =
            self.loops.pop_if(|_| ["break", "continue"].contains(&command))
        {
            let joined = self.join(earlier, Some(state), self.line)?;
            self.loops.push(joined);
        } else {
            self.at_exit = Some(state);
        }
        Ok(Outcome::default())
    }

    fn shift(&mut self, texts: &[&str], state: &mut State) -> Result<()> {
        let Some(old) = state.get("@") else { return Ok(()) };
        match texts.first().map_or(Ok(1), |count| count.parse()) {
            Ok(count) => {
                let value =
                    Value::Array(old.value.elements().iter().skip(count).cloned().collect());
                self.assign(state, "@", value, self.line)
            }
            Err(_) => self.assign_unknown(state, "@", "shift", self.line),
        }
    }

    fn set(&mut self, args: &[Arg], state: &mut State) -> Result<()> {
        for (index, arg) in args.iter().enumerate() {
            match arg.text.as_str() {
                "--" => return self.set_arguments(state, &args[index + 1..]),
                "allexport" => self.exports_all = true,
                options if options.starts_with(['-', '+']) && options.contains('a') => {
                    self.exports_all = options.starts_with('-');
                }
                // As Windows sets a variable.
                _ => _ = self.pass(state, arg)?,
            }
        }
        Ok(())
    }
}
