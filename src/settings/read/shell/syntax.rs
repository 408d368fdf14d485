//! A script as a tree.

use std::cell::OnceCell;
use std::rc::Rc;

#[derive(Debug, Default)]
pub(super) struct Word {
    pub parts: Vec<Part>,
    pub line: u64,
}

#[derive(Debug)]
pub(super) enum Part {
    Text {
        text: String,
        quoted: bool,
    },
    Expansion {
        form: Form,
        written: String,
        quoted: bool,
        line: u64,
    },
    /// The `(a b)` of an array assignment.
    Array(Vec<Word>),
}

#[derive(Debug)]
pub(super) enum Form {
    /// `$NAME`, `${NAME}` or `$1`.
    Plain(String),
    /// `${NAME[@]}` or `$@`; with `*` the elements are joined.
    Elements { name: String, joined: bool },
    /// `${NAME:-operand}` and its kin. The operator is empty for forms that are not told apart.
    Operator { name: String, operator: &'static str, operand: Word },
    /// `$(commands)`.
    Output(Node),
    /// Arithmetic, backquotes, and placeholders such as `<model>`.
    Opaque,
}

#[derive(Debug, Default)]
pub(super) struct Command {
    pub words: Vec<Word>,
    /// Its here-document, which the parser reaches only at the end of the line.
    pub input: Option<Rc<OnceCell<Word>>>,
    /// The file that its output goes to.
    pub output: Option<Word>,
}

#[derive(Debug)]
pub(super) enum Node {
    Command(Command),
    /// Each with its line.
    Sequence(Vec<(u64, Node)>),
    /// The first, then each other on success (`&&`, true) or on failure (`||`).
    Chain {
        first: Box<Node>,
        rest: Vec<(bool, Node)>,
        line: u64,
    },
    Not(Box<Node>),
    /// Commands whose assignments do not last: in brackets, a pipeline or the background.
    Subshells(Vec<Node>),
    /// Conditions and their bodies; `else` has an empty condition.
    If {
        arms: Vec<(Node, Node)>,
        line: u64,
    },
    Case {
        subject: Word,
        arms: Vec<(Vec<Word>, Node)>,
    },
    /// `for` has a variable and its values; `while` and `until` have a condition.
    Loop {
        each: Option<(String, Vec<Word>)>,
        condition: Box<Node>,
        body: Box<Node>,
        line: u64,
    },
    Function {
        name: String,
        body: Rc<Node>,
    },
    Arithmetic {
        text: String,
        line: u64,
    },
}

impl Word {
    /// The text of a word that has no quotes and no expansion.
    pub fn bare(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Text { text, quoted: false }] => Some(text),
            _ => None,
        }
    }

    /// The text before any quote or expansion.
    pub fn start(&self) -> &str {
        match self.parts.first() {
            Some(Part::Text { text, quoted: false }) => text,
            _ => "",
        }
    }

    pub fn push(&mut self, c: char, in_quotes: bool) {
        match self.parts.last_mut() {
            Some(Part::Text { text, quoted }) if *quoted == in_quotes => text.push(c),
            _ => self.parts.push(Part::Text { text: c.into(), quoted: in_quotes }),
        }
    }
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

/// The name and value of `NAME=value`.
pub(super) fn split_assignment(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(name, _)| is_name(name))
}
