//! From words to the text that a command would be given.

use std::rc::Rc;

use super::Shell;
use super::state::{State, Value};
use super::syntax::{Form, Part, Word, is_name};
use crate::Result;
use crate::settings::read::arguments::Arg;
use crate::settings::read::doubt::{Cause, cast_on};

/// Fields as they are built: the last is open to more text unless a space has closed it.
#[derive(Default)]
struct Fields {
    all: Vec<String>,
    is_open: bool,
}

impl Fields {
    fn extend(&mut self, text: &str) {
        match self.all.last_mut() {
            Some(last) if self.is_open => last.push_str(text),
            _ => self.all.push(text.to_owned()),
        }
        self.is_open = true;
    }

    fn split(&mut self, text: &str) {
        for (index, piece) in text.split([' ', '\t', '\n']).enumerate() {
            self.is_open &= index == 0;
            if !piece.is_empty() {
                self.extend(piece);
            }
        }
    }
}

impl Shell {
    /// The arguments that `words` become.
    pub(super) fn arguments(&mut self, words: &[Word], state: &mut State) -> Result<Vec<Arg>> {
        let mut args = Vec::new();
        for word in words {
            let fields = self.fields(word, true, state)?;
            args.extend(fields.into_iter().map(|text| Arg { text, line: word.line }));
        }
        Ok(args)
    }

    /// A word as one piece of text, as in an assignment.
    pub(super) fn text(&mut self, word: &Word, state: &mut State) -> Result<String> {
        Ok(self.fields(word, false, state)?.join(" "))
    }

    fn fields(&mut self, word: &Word, splits: bool, state: &mut State) -> Result<Vec<String>> {
        let mut fields = Fields::default();
        for part in &word.parts {
            match part {
                Part::Text { text, .. } => {
                    self.spend(super::STEP + text.len(), word.line)?;
                    fields.extend(text);
                }
                Part::Array(_) => {}
                Part::Expansion { form, written, quoted, line } => {
                    let elements =
                        self.nested(*line, |shell| shell.expand(form, written, *line, state))?;
                    let is_list = matches!(form, Form::Elements { joined: false, .. });
                    if is_list && elements.is_empty() && word.parts.len() <= 2 && fields.all == [""]
                    {
                        return Ok(Vec::new());
                    }
                    for (index, element) in elements.iter().enumerate() {
                        let is_split = splits && !quoted;
                        let pieces =
                            if is_split { element.matches([' ', '\t', '\n']).count() } else { 0 };
                        self.spend((pieces + 1) * super::STEP + element.len(), *line)?;
                        fields.is_open &= index == 0;
                        if is_split { fields.split(element) } else { fields.extend(element) }
                    }
                }
            }
        }
        Ok(fields.all)
    }

    fn expand(
        &mut self,
        form: &Form,
        written: &str,
        line: u64,
        state: &mut State,
    ) -> Result<Vec<String>> {
        let text = match form {
            Form::Plain(name) => match lookup(name, state) {
                Some(text) => text.to_owned(),
                None => self.doubt(Cause::Unset, line, written, Some(name))?.into(),
            },
            Form::Elements { name, joined } => match state.get(name) {
                Some(binding) if *joined => binding.value.elements().join(" "),
                Some(binding) => return Ok(binding.value.elements().to_vec()),
                None => self.doubt(Cause::Unset, line, written, Some(name))?.into(),
            },
            Form::Operator { name, operator, operand } => {
                let operand = self.text(operand, state)?;
                let given = lookup(name, state).filter(|_| self.given.contains_key(name));
                match given.filter(|_| !operator.is_empty()) {
                    Some(value) => {
                        let counts = !(value.is_empty() && operator.starts_with(':'));
                        if counts == operator.ends_with('+') { operand } else { value.to_owned() }
                    }
                    None => {
                        // Whatever flags either side holds must not pass unseen.
                        let variable = (!operator.is_empty()).then_some(name.as_str());
                        let mark = self.doubt(Cause::Expansion, line, written, variable)?;
                        let held =
                            state.get(name).map(|binding| binding.value.elements().join(" "));
                        let operand = if operator.ends_with('?') { "" } else { &operand };
                        let text =
                            cast_on(&format!("{} {operand}", held.unwrap_or_default()), mark);
                        if operator.ends_with('=') && is_name(name) {
                            self.assign(state, name, Value::Text(text.clone()), line)?;
                        }
                        text
                    }
                }
            }
            Form::Output(commands) => {
                self.run(commands, Rc::clone(state))?;
                self.doubt(Cause::Expansion, line, written, None)?.into()
            }
            Form::Opaque => self.doubt(Cause::Expansion, line, written, None)?.into(),
        };
        Ok(vec![text])
    }
}

fn lookup<'a>(name: &str, state: &'a State) -> Option<&'a str> {
    let Ok(position) = name.parse::<usize>() else { return Some(state.get(name)?.value.first()) };
    let arguments = state.get("@")?.value.elements();
    let index = position.checked_sub(1)?;
    // An argument in doubt may stand for any number of them.
    let is_list = |argument: &String| {
        argument.chars().all(super::super::doubt::is_mark) && !argument.is_empty()
    };
    match arguments.get(index) {
        Some(argument) => Some(argument),
        None => (!arguments.iter().any(is_list)).then_some(""),
    }
}
