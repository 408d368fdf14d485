//! Reads `.env` files and launch scripts without running them.
//!
//! The script is parsed, and then followed as a shell would follow it, but down both sides of any condition
//! that its literal values do not decide. What only a real run would tell becomes a [doubt](super::doubt).

mod builtins;
mod expand;
mod flow;
mod functions;
mod parse;
mod programs;
mod servers;
mod state;
mod syntax;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use itertools::Itertools;

use self::servers::{Certainty, Server};
use self::state::{Binding, State, Value};
use super::arguments::Arg;
use super::doubt::{self, Cause, Doubt, Doubts};
use super::launch::Launch;
use crate::{Error, Result};

/// The deepest nesting of blocks, quotes, expansions and calls.
const MAX_DEPTH: usize = 100;
/// The most work on one script, in bytes handled. Loops and functions can multiply a short one's.
const MAX_WORK: usize = 256 << 20;
/// The work counted for a word, a variable or a command.
const STEP: usize = 64;

/// What a script starts.
pub(super) struct Script {
    /// At least one: without a server, the file's variables.
    pub launches: Vec<Launch>,
    pub notes: Vec<String>,
    /// The given variables that it may use.
    pub uses: Vec<String>,
}

/// Reads the script called `file`. `given` variables override its assignments. `known` holds the literal
/// variables of earlier files, and gains this one's.
pub(super) fn read(
    file: &str,
    text: &str,
    given: &BTreeMap<String, String>,
    known: &mut BTreeMap<String, String>,
) -> Result<Script> {
    let bindings = |variables: &mut dyn Iterator<Item = (&String, &String)>| -> State {
        let binding = |value: &String| Binding {
            value: Value::Text(value.clone()),
            is_exported: true,
            line: 0,
        };
        Rc::new(variables.map(|(name, value)| (name.clone(), binding(value).into())).collect())
    };
    let mut shell =
        Shell { given: bindings(&mut given.iter()), doubts: Doubts::new(file), ..Shell::default() };
    let state = bindings(&mut known.iter().chain(given));
    let end = shell.follow_file(text, state).map_err(|error| match error {
        Error::Input { line: Some(_), .. } | Error::TooLarge { .. } => {
            Error::input(format!("{file}: {error}"))
        }
        other => other,
    })?;
    let literal = end.iter().filter(|(_, binding)| doubt::is_certain(binding.value.first()));
    known.extend(literal.map(|(name, binding)| (name.clone(), binding.value.first().to_owned())));
    let surest = shell.launches.iter().map(|&(certainty, _)| certainty).max();
    let launches = shell.launches.into_iter().filter(|&(certainty, _)| Some(certainty) == surest);
    let is_used =
        |name: &&String| text.contains(*name) || shell.read_unnamed.contains(name.as_str());
    let uses = given.keys().filter(is_used).cloned().collect();
    Ok(Script { launches: launches.map(|(_, launch)| launch).collect(), notes: shell.notes, uses })
}

#[derive(Default)]
struct Shell {
    /// The variables given with `-e`.
    given: State,
    at_exit: Option<State>,
    doubts: Doubts,
    functions: BTreeMap<String, Rc<syntax::Node>>,
    called: BTreeSet<String>,
    frames: Vec<functions::Frame>,
    /// For each loop being followed, the state at its `break` and `continue`.
    loops: Vec<Option<State>>,
    /// Here-documents that the script wrote, by file name.
    files: BTreeMap<String, Arg>,
    containers: BTreeMap<String, State>,
    /// Lines that start with a flag.
    loose_flags: Vec<Arg>,
    /// Variables that a command reads although the script need not name them.
    read_unnamed: BTreeSet<&'static str>,
    exports_all: bool,
    launches: Vec<(Certainty, Launch)>,
    notes: Vec<String>,
    line: u64,
    depth: usize,
    work: usize,
}

impl Shell {
    /// Collects the launches of a whole file, and returns its last state.
    fn follow_file(&mut self, text: &str, start: State) -> Result<State> {
        let script = parse::parse(&tidy(text)?, 1, 0)?;
        let outcome = self.run(&script, Rc::clone(&start))?;
        let end = self.settle(outcome, self.line)?.or(self.at_exit.take()).unwrap_or(start);
        if !self.has_server() {
            // Another script may call these, or run those.
            for name in self
                .functions
                .keys()
                .filter(|name| !self.called.contains(*name))
                .cloned()
                .collect_vec()
            {
                self.call(&name, None, Rc::clone(&end))?;
            }
        }
        let mut loose = std::mem::take(&mut self.loose_flags);
        // An export leaves its flags in "$@", for a server that is started elsewhere.
        if let Some(left) = end.get("@").filter(|_| !self.has_server()) {
            let arg = |text: &String| Arg { text: text.clone(), line: left.line };
            let is_flags = left.value.first().starts_with("--");
            loose.extend(left.value.elements().iter().filter(|_| is_flags).map(arg));
        }
        if let Some(first) = loose.first() {
            if !self.has_server() {
                self.found(Server::VllmServe, Certainty::Server, &loose, first.line, &end)?;
            } else {
                let (source, flag) = (self.doubts.place(first.line), self.doubts.show(&first.text));
                self.notes.push(format!("{source}: {flag} starts a new command and does not reach the server; is a \\ missing?"));
            }
        }
        if self.launches.is_empty() {
            self.found(Server::EntryPoint, Certainty::File, &[], 0, &end)?;
            let is_blank =
                |launch: &Launch| launch.variables.is_empty() && launch.arguments.by_key.is_empty();
            if self.launches.iter().all(|(_, launch)| is_blank(launch)) {
                self.notes.push(format!(
                    "{}: no bucket variable and no server command",
                    self.doubts.place(0)
                ));
            }
        }
        Ok(end)
    }

    fn has_server(&self) -> bool {
        self.launches.iter().any(|&(certainty, _)| certainty == Certainty::Server)
    }

    fn doubt(
        &mut self,
        cause: Cause,
        line: u64,
        written: &str,
        variable: Option<&str>,
    ) -> Result<char> {
        let variable = variable.filter(|name| syntax::is_name(name)).map(str::to_owned);
        self.doubts.mark(Doubt { cause, line, written: doubt::without_marks(written), variable })
    }

    fn spend(&mut self, work: usize, line: u64) -> Result<()> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK {
            return Err(Error::at_line(
                line,
                "the script is too long or repeats too much to be followed",
            ));
        }
        Ok(())
    }

    fn nested<T>(&mut self, line: u64, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(too_deep(line));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }
}

fn too_deep(line: u64) -> Error {
    Error::at_line(line, format!("the script is nested more than {MAX_DEPTH} levels deep"))
}

/// Undoes what editors and manuals add: other line ends and Markdown fences.
fn tidy(text: &str) -> Result<String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if let Some(line) = text.lines().position(|line| line.contains('\0')) {
        return Err(Error::at_line(line as u64 + 1, "this is not text; save the file as UTF-8"));
    }
    let lines =
        text.split('\n').map(|line| if line.trim_start().starts_with("```") { "" } else { line });
    let text = lines.format("\n").to_string();
    Ok(text.replace('\u{feff}', "").replace(doubt::is_mark, "\u{fffd}"))
}
