//! From words to commands and the constructs around them.

use std::cell::OnceCell;
use std::rc::Rc;

use super::MAX_DEPTH;
use super::syntax::{Command, Form, Node, Part, Word};
use super::words::{Context, ends_a_word, is_blank};
use crate::limits::at_most;
use crate::{Error, Result};

const MAX_PIECES: u64 = 500_000;
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
const REDIRECTIONS: [&str; 12] =
    ["<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", ">|", "<>", ">", "<"];

/// Parses `text`, which starts on `line` and lies `depth` levels inside other scripts.
pub(super) fn parse(text: &str, line: u64, depth: usize) -> Result<Node> {
    let mut parser = Parser { rest: text, line, depth, pieces: 0, documents: Vec::new() };
    let script = parser.list()?;
    if parser.rest.is_empty() { Ok(script) } else { Err(parser.unexpected()) }
}

/// A here-document whose body starts on the next line.
struct Document {
    end: String,
    is_literal: bool,
    body: Rc<OnceCell<Word>>,
}

pub(super) struct Parser<'a> {
    pub rest: &'a str,
    pub line: u64,
    depth: usize,
    /// Words, commands and expansions so far.
    pieces: u64,
    documents: Vec<Document>,
}

impl<'a> Parser<'a> {
    pub fn advance(&mut self, bytes: usize) -> &'a str {
        let (passed, rest) = self.rest.split_at(bytes);
        self.line += passed.bytes().filter(|&byte| byte == b'\n').count() as u64;
        self.rest = rest;
        passed
    }

    pub fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.advance(next.len_utf8());
        Some(next)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && !self.advance(text.len()).is_empty()
    }

    /// The text up to `close`, which is passed too.
    pub fn until(&mut self, close: char, escapes: bool) -> Result<&'a str> {
        let mut escaped = false;
        let end = self.rest.find(|c| {
            let found = c == close && !escaped;
            escaped = escapes && c == '\\' && !escaped;
            found
        });
        let end = end.ok_or_else(|| Self::unclosed(&close.to_string(), self.line))?;
        Ok(&self.advance(end + 1)[..end])
    }

    /// The text from the bracket here to its partner.
    pub fn balanced(&mut self) -> Result<&'a str> {
        let mut open = 0;
        let end = self.rest.find(|c| {
            open += i64::from(c == '(') - i64::from(c == ')');
            open == 0
        });
        Ok(self.advance(end.ok_or_else(|| Self::unclosed(")", self.line))? + 1))
    }

    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(super::too_deep(self.line));
        }
        self.count_piece()?;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    pub fn count_piece(&mut self) -> Result<()> {
        self.pieces += 1;
        at_most("words in a script", self.pieces, MAX_PIECES).map(drop)
    }

    pub fn unclosed(close: &str, line: u64) -> Error {
        Error::at_line(line, format!("what starts here is never closed with {close}"))
    }

    fn unexpected(&self) -> Error {
        let found: String = self.rest.chars().take(20).take_while(|c| !c.is_whitespace()).collect();
        Error::at_line(self.line, format!("a shell would not accept {found:?} here"))
    }

    /// Passes spaces, comments and continuations, also those that were pasted onto one line.
    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches(is_blank);
            match self.rest.strip_prefix('\\') {
                Some(after) if after.is_empty() || after.starts_with(char::is_whitespace) => {
                    self.rest = after.trim_start_matches(is_blank);
                    self.eat("\n");
                }
                _ => break,
            }
        }
        if self.rest.starts_with('#') {
            self.advance(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    pub fn skip_lines(&mut self) -> Result<()> {
        self.skip_blanks();
        while self.eat("\n") {
            for document in std::mem::take(&mut self.documents) {
                self.here_document(&document)?;
            }
            self.skip_blanks();
        }
        Ok(())
    }

    fn here_document(&mut self, document: &Document) -> Result<()> {
        let mut body = Word { parts: Vec::new(), line: self.line };
        let lines = self.rest.split_inclusive('\n').take_while(|line| line.trim() != document.end);
        let text = self.advance(lines.map(str::len).sum());
        if self.rest.is_empty() {
            return Err(Self::unclosed(&document.end, body.line - 1));
        }
        self.advance(self.rest.find('\n').map_or(self.rest.len(), |end| end + 1));
        let mut inner = Parser { rest: text, line: body.line, documents: Vec::new(), ..*self };
        if document.is_literal || inner.characters(&mut body, Context::HereDocument).is_err() {
            body.parts = vec![Part::Text { text: text.to_owned(), quoted: true }];
        }
        self.pieces = inner.pieces;
        document.body.get_or_init(|| body);
        Ok(())
    }

    fn is_at(&self, keyword: &str) -> bool {
        self.rest
            .strip_prefix(keyword)
            .is_some_and(|after| after.is_empty() || after.starts_with(ends_a_word))
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.is_at(keyword) && self.eat(keyword)
    }

    fn list(&mut self) -> Result<Node> {
        let mut nodes = Vec::new();
        loop {
            self.skip_lines()?;
            let is_closed = [")", ";;", ";&"].iter().any(|close| self.rest.starts_with(close));
            if is_closed || self.rest.is_empty() || CLOSERS.iter().any(|close| self.is_at(close)) {
                return Ok(Node::Sequence(nodes));
            }
            if !self.eat(";") {
                let (line, node) = (self.line, self.chain()?);
                nodes.push((line, if self.eat("&") { Node::Subshells(vec![node]) } else { node }));
            }
        }
    }

    pub fn list_until(&mut self, close: &str) -> Result<Node> {
        let (opened, list) = (self.line, self.list()?);
        if self.eat(close) { Ok(list) } else { Err(Self::unclosed(close, opened)) }
    }

    fn chain(&mut self) -> Result<Node> {
        let (line, first) = (self.line, self.pipeline()?);
        let mut rest = Vec::new();
        while let Some(operator) = ["&&", "||"].into_iter().find(|operator| self.eat(operator)) {
            self.skip_lines()?;
            rest.push((operator == "&&", self.pipeline()?));
        }
        Ok(if rest.is_empty() { first } else { Node::Chain { first: first.into(), rest, line } })
    }

    fn pipeline(&mut self) -> Result<Node> {
        let is_negated = self.keyword("!");
        let mut stages = vec![self.nested(Self::stage)?];
        while !self.rest.starts_with("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines()?;
            stages.push(self.nested(Self::stage)?);
        }
        let node = if stages.len() == 1 { stages.remove(0) } else { Node::Subshells(stages) };
        Ok(if is_negated { Node::Not(node.into()) } else { node })
    }

    fn stage(&mut self) -> Result<Node> {
        self.skip_blanks();
        let line = self.line;
        let node = if self.rest.starts_with("((") {
            Node::Arithmetic { text: self.balanced()?.to_owned(), line }
        } else if self.eat("(") {
            Node::Subshells(vec![self.list_until(")")?])
        } else if self.keyword("{") {
            self.list_until("}")?
        } else if self.keyword("if") {
            self.conditional()?
        } else if self.keyword("case") {
            self.case()?
        } else if self.keyword("for") || self.keyword("select") {
            self.for_loop()?
        } else if self.keyword("while") || self.keyword("until") {
            let condition = self.list_until("do")?.into();
            Node::Loop { each: None, condition, body: self.list_until("done")?.into(), line }
        } else if self.keyword("function") {
            self.skip_blanks();
            let name = self.word()?;
            return self.function(&name);
        } else if self.is_at("[[") {
            Node::Command(Command { words: self.words_until("]]", line)?, ..Command::default() })
        } else {
            return self.command();
        };
        self.skip_blanks();
        while self.redirection(&mut Command::default())? {
            self.skip_blanks();
        }
        Ok(node)
    }

    fn conditional(&mut self) -> Result<Node> {
        let (line, mut arms) = (self.line, Vec::new());
        while arms.is_empty() || self.keyword("elif") {
            arms.push((self.list_until("then")?, self.list()?));
        }
        if self.keyword("else") {
            arms.push((Node::Sequence(Vec::new()), self.list()?));
        }
        if self.keyword("fi") {
            Ok(Node::If { arms, line })
        } else {
            Err(Self::unclosed("fi", line))
        }
    }

    fn case(&mut self) -> Result<Node> {
        self.skip_blanks();
        let subject = self.word()?;
        self.skip_lines()?;
        if !self.keyword("in") {
            return Err(self.unexpected());
        }
        let mut arms = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword("esac") {
                return Ok(Node::Case { subject, arms });
            }
            let mut patterns = self.words_until(")", subject.line)?;
            patterns.retain(|pattern| !matches!(pattern.bare(), Some("|" | "(")));
            let body = self.list()?;
            if self.eat(";;&") || self.eat(";&") {
                return Err(Error::at_line(self.line, "a case that falls through cannot be read"));
            }
            self.eat(";;");
            arms.push((patterns, body));
        }
    }

    fn for_loop(&mut self) -> Result<Node> {
        self.skip_blanks();
        let line = self.line;
        let (each, condition) = if self.rest.starts_with("((") {
            (None, Node::Arithmetic { text: self.balanced()?.to_owned(), line })
        } else {
            let name = self.word()?.start().to_owned();
            self.skip_lines()?;
            let values = if self.keyword("in") { self.simple_command()?.words } else { Vec::new() };
            (Some((name, values)), Node::Sequence(Vec::new()))
        };
        self.list_until("do")?;
        Ok(Node::Loop {
            each,
            condition: condition.into(),
            body: self.list_until("done")?.into(),
            line,
        })
    }

    fn function(&mut self, name: &Word) -> Result<Node> {
        self.skip_blanks();
        if self.eat("(") {
            self.skip_blanks();
            if !self.eat(")") {
                return Err(self.unexpected());
            }
        }
        self.skip_lines()?;
        Ok(Node::Function { name: name.start().to_owned(), body: self.nested(Self::stage)?.into() })
    }

    fn command(&mut self) -> Result<Node> {
        let before = self.rest.len();
        let command = self.simple_command()?;
        match command.words.as_slice() {
            [name] if self.rest.starts_with('(') => self.function(name),
            _ if self.rest.len() == before => Err(self.unexpected()),
            _ => Ok(Node::Command(command)),
        }
    }

    fn simple_command(&mut self) -> Result<Command> {
        let mut command = Command::default();
        loop {
            self.skip_blanks();
            if !self.redirection(&mut command)? {
                let word = self.word()?;
                if word.parts.is_empty() {
                    return Ok(command);
                }
                command.words.push(word);
            }
        }
    }

    fn redirection(&mut self, command: &mut Command) -> Result<bool> {
        let line = self.line;
        if self.eat("<(") || self.eat(">(") {
            let form = Form::Output(self.nested(|parser| parser.list_until(")"))?);
            let part = Part::Expansion { form, written: "<(...)".to_owned(), quoted: true, line };
            command.words.push(Word { parts: vec![part], line });
            return Ok(true);
        }
        let after_stream =
            self.rest.strip_prefix(|c: char| c.is_ascii_digit()).unwrap_or(self.rest);
        let operator = REDIRECTIONS.into_iter().find(|operator| after_stream.starts_with(operator));
        let Some(operator) = operator.filter(|_| self.placeholder().is_none()) else {
            return Ok(false);
        };
        self.rest = &after_stream[operator.len()..];
        self.skip_blanks();
        let target = self.word()?;
        match operator {
            "<<<" => command.input = Some(Rc::new(target.into())),
            "<<" | "<<-" => {
                let texts = target.parts.iter().map(|part| match part {
                    Part::Text { text, .. } => text.as_str(),
                    _ => "",
                });
                let (is_literal, body) = (target.bare().is_none(), Rc::new(OnceCell::new()));
                command.input = Some(Rc::clone(&body));
                self.documents.push(Document { end: texts.collect(), is_literal, body });
            }
            ">" | ">>" => command.output = Some(target),
            _ => {}
        }
        Ok(true)
    }
}
