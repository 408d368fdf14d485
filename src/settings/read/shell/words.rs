//! From characters to words: quotes, escapes and expansions.

use super::parse::Parser;
use super::syntax::{Form, Part, Word, is_name_character};
use crate::Result;

const OPERATORS: [&str; 8] = [":-", ":=", ":?", ":+", "-", "=", "?", "+"];
const LONGEST_PLACEHOLDER: usize = 60;
const LONGEST_QUOTATION: usize = 60;

/// What ends a run of characters, and how it is quoted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Context {
    Word,
    DoubleQuotes,
    /// The operand of `${NAME:-operand}`.
    Braces,
    HereDocument,
}

pub(super) fn is_blank(c: char) -> bool {
    c != '\n' && c.is_whitespace()
}

pub(super) fn ends_a_word(c: char) -> bool {
    c.is_whitespace() || ";&|()<>".contains(c)
}

impl Parser<'_> {
    /// The next word, which has no parts if none stands here.
    pub(super) fn word(&mut self) -> Result<Word> {
        self.count_piece()?;
        let mut word = Word { parts: Vec::new(), line: self.line };
        self.characters(&mut word, Context::Word)?;
        if word.bare().is_some_and(|text| text.ends_with('=')) && self.eat("(") {
            let elements = self.nested(|parser| parser.words_until(")", word.line))?;
            word.parts.push(Part::Array(elements));
        }
        Ok(word)
    }

    /// Words over any number of lines. Operators among them are words too, as `[[ ]]` needs.
    pub(super) fn words_until(&mut self, close: &str, opened: u64) -> Result<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat(close) {
                return Ok(words);
            }
            let mut word = self.word()?;
            if word.parts.is_empty() {
                word.push(self.next().ok_or_else(|| Self::unclosed(close, opened))?, false);
            }
            words.push(word);
        }
    }

    pub(super) fn characters(&mut self, word: &mut Word, context: Context) -> Result<()> {
        let opened = self.line;
        let quoted = matches!(context, Context::DoubleQuotes | Context::HereDocument);
        loop {
            if context == Context::Word {
                if let Some(length) = self.placeholder() {
                    let (start, line) = (self.rest, self.line);
                    self.advance(length);
                    word.parts.push(self.expansion_since(start, line, Form::Opaque, false));
                }
                // A line break that was lost in pasting leaves `\ ` before the next flag.
                let was_break = self.rest.strip_prefix("\\ ").is_some_and(|after| {
                    after.trim_start_matches(is_blank).starts_with(['-', '\n'])
                });
                if was_break || self.rest.starts_with(ends_a_word) {
                    return Ok(());
                }
            }
            let (start, line) = (self.rest, self.line);
            match (self.next(), context) {
                (None, Context::Word | Context::HereDocument)
                | (Some('"'), Context::DoubleQuotes)
                | (Some('}'), Context::Braces) => return Ok(()),
                (None, Context::DoubleQuotes) => return Err(Self::unclosed("\"", opened)),
                (None, Context::Braces) => return Err(Self::unclosed("}", opened)),
                (Some('\\'), _) => self.escape(word, context),
                (Some('"'), _) if !quoted => {
                    word.parts.push(Part::Text { text: String::new(), quoted: true });
                    self.nested(|parser| parser.characters(word, Context::DoubleQuotes))?;
                }
                (Some('\''), Context::Word) => {
                    let text = self.until('\'', false)?.to_owned();
                    word.parts.push(Part::Text { text, quoted: true });
                }
                (Some('`'), _) => {
                    self.until('`', true)?;
                    word.parts.push(self.expansion_since(start, line, Form::Opaque, quoted));
                }
                (Some('$'), Context::Word) if self.eat("'") => {
                    let text = self.until('\'', true)?.replace("\\n", "\n").replace("\\'", "'");
                    word.parts.push(Part::Text { text, quoted: true });
                }
                (Some('$'), _) => match self.nested(Self::after_dollar)? {
                    Some(form) => word.parts.push(self.expansion_since(start, line, form, quoted)),
                    None => word.push('$', quoted),
                },
                (Some(c), _) => word.push(c, quoted),
            }
        }
    }

    fn escape(&mut self, word: &mut Word, context: Context) {
        let special = match context {
            Context::DoubleQuotes => Some("$`\\\""),
            Context::HereDocument => Some("$`\\"),
            Context::Word | Context::Braces => None,
        };
        match self.next() {
            None | Some('\n') => {}
            Some(c) => {
                if special.is_some_and(|special| !special.contains(c)) {
                    word.push('\\', true);
                }
                word.push(c, true);
            }
        }
    }

    /// The length of a `<placeholder>` from a manual, which a shell would take for two redirections.
    pub(super) fn placeholder(&self) -> Option<usize> {
        let inner = self.rest.strip_prefix('<')?.as_bytes();
        let fits = |byte: &&u8| byte.is_ascii_alphanumeric() || b" _-/.".contains(byte);
        let length = inner.iter().take(LONGEST_PLACEHOLDER).take_while(fits).count();
        let is_closed = inner.get(length) == Some(&b'>');
        let (first, last) = (inner.first()?, inner[..length].last()?);
        (is_closed && first.is_ascii_alphabetic() && last.is_ascii_alphabetic())
            .then_some(length + 2)
    }

    fn expansion_since(&self, start: &str, line: u64, form: Form, quoted: bool) -> Part {
        let whole = &start[..start.len() - self.rest.len()];
        let mut written: String =
            whole.chars().take(LONGEST_QUOTATION).take_while(|&c| c != '\n').collect();
        if written.len() < whole.len() {
            written.push_str("...");
        }
        Part::Expansion { form, written, quoted, line }
    }

    fn after_dollar(&mut self) -> Result<Option<Form>> {
        if self.rest.starts_with("((") {
            self.balanced()?;
            return Ok(Some(Form::Opaque));
        }
        if self.eat("(") {
            return Ok(Some(Form::Output(self.list_until(")")?)));
        }
        let braced = self.eat("{");
        let length = match self.rest.chars().next() {
            Some('@' | '*' | '#' | '?' | '!' | '$') => 1,
            Some('0'..='9') if !braced => 1,
            _ => self.rest.find(|c| !is_name_character(c)).unwrap_or(self.rest.len()),
        };
        let name = self.advance(length).to_owned();
        if !braced || self.eat("}") {
            return Ok(match name.as_str() {
                "" => None,
                "@" | "*" => Some(Form::Elements { joined: name == "*", name: "@".to_owned() }),
                _ => Some(Form::Plain(name)),
            });
        }
        if let Some(subscript) = ["[@]}", "[*]}"].into_iter().find(|subscript| self.eat(subscript))
        {
            return Ok(Some(Form::Elements { name, joined: subscript == "[*]}" }));
        }
        let operator = OPERATORS.into_iter().find(|operator| self.eat(operator)).unwrap_or("");
        let mut operand = Word { parts: Vec::new(), line: self.line };
        self.characters(&mut operand, Context::Braces)?;
        Ok(Some(Form::Operator { name, operator, operand }))
    }
}
