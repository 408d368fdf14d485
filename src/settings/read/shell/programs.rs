//! Finds the server in a command, behind whatever starts it: `env`, `nohup`, a shell, `ssh` or a container.

use std::rc::Rc;

use itertools::Itertools;

use super::servers::{Certainty, Server};
use super::state::{Binding, Outcome, State, Value};
use super::syntax::{is_name, split_assignment};
use super::{Shell, parse};
use crate::settings::is_bucket_variable;
use crate::settings::read::arguments::Arg;
use crate::settings::read::doubt::{is_certain, without_marks};
use crate::settings::read::flags;
use crate::{Error, Result};

/// Their arguments are text, even if it reads like a command.
const ONLY_MENTION: [&str; 11] =
    ["pkill", "pgrep", "killall", "grep", "egrep", "sed", "awk", "logger", "which", "trap", "man"];
const SHELLS: [&str; 5] = ["bash", "sh", "zsh", "dash", "su"];
/// They take a whole command as one argument.
const REMOTE: [&str; 6] = ["ssh", "tmux", "screen", "gcloud", "sbatch", "pdsh"];

/// What starts at some word of a command.
enum Start {
    /// Its flags follow this many words.
    Server(Server, usize),
    /// A benchmark, a test or any other program, whose flags are not a server's.
    Other,
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn start(words: &[String]) -> Option<Start> {
    let word = |index: usize| words.get(index).map_or("", String::as_str);
    Some(match (base_name(word(0)), word(1)) {
        ("vllm" | "vllm.entrypoints.cli.main", "serve") => Start::Server(Server::VllmServe, 2),
        ("sglang", "serve") => Start::Server(Server::Sglang, 2),
        ("sglang.launch_server", _) => Start::Server(Server::Sglang, 1),
        _ if word(0).contains("entrypoints")
            && word(0).trim_end_matches(".py").ends_with("api_server") =>
        {
            Start::Server(Server::VllmModule, 1)
        }
        // `$VLLM serve`, whose first word is in doubt.
        ("", "serve") => Start::Server(Server::VllmServe, 2),
        (name, "-c") if name.starts_with("python") => Start::Other,
        ("vllm", "bench" | "chat" | "complete" | "run-batch") | ("pytest" | "lm_eval", _) => {
            Start::Other
        }
        (name, _) if name.ends_with(".py") || name.starts_with("sglang.bench") => Start::Other,
        _ => return None,
    })
}

/// Whether this is `-c` or a cluster such as `-lc`.
fn is_command_option(word: &str) -> bool {
    word.strip_prefix('-').is_some_and(|letters| {
        letters.len() <= 4
            && letters.ends_with('c')
            && letters.chars().all(|c| c.is_ascii_lowercase())
    })
}

impl Shell {
    pub(super) fn file_name(&self, path: &str) -> String {
        self.doubts.show(base_name(path))
    }

    /// Follows text that is run as a script.
    pub(super) fn run_text(&mut self, script: &Arg, state: State) -> Result<Outcome> {
        self.spend(script.text.len() * super::STEP, script.line)?;
        let node = parse::parse(&script.text, script.line, self.depth)?;
        self.run(&node, state)
    }

    /// `has_settings`: bucket variables stand in front of the command.
    pub(super) fn program(
        &mut self,
        args: &[Arg],
        input: Option<&Arg>,
        mut has_settings: bool,
        mut state: State,
    ) -> Result<()> {
        let words = args.iter().map(|arg| without_marks(&arg.text)).collect_vec();
        let (first, line) = (words[0].as_str(), args[0].line);
        let variable = first.trim_end_matches(':').rsplit(':').next().unwrap_or(first);
        let variable = variable.split([':', '=']).next().unwrap_or(variable);
        let is_cut_short = has_settings && first.starts_with(|c: char| c.is_ascii_digit());
        if is_cut_short || (is_bucket_variable(variable) && (words.len() > 1 || variable != first))
        {
            return Err(Error::at_line(line, "write NAME=VALUE, with quotes around any spaces"));
        }
        if ONLY_MENTION.contains(&base_name(first)) {
            return Ok(());
        }
        if flags::name_of(first).is_some() {
            self.loose_flags.extend_from_slice(args);
            return Ok(());
        }
        let (mut in_shell, mut is_remote) = (false, false);
        for (index, word) in words.iter().enumerate() {
            let (arg, next) = (&args[index], args.get(index + 1));
            let name = base_name(word);
            in_shell |= SHELLS.contains(&name);
            is_remote |= REMOTE.contains(&name);
            match start(&words[index..]) {
                Some(Start::Server(server, length)) => {
                    return self.found(
                        server,
                        Certainty::Server,
                        &args[index + length..],
                        arg.line,
                        &state,
                    );
                }
                Some(Start::Other) if name == "vllm" => return Ok(()),
                Some(Start::Other) => break,
                None => {}
            }
            if ["docker", "podman", "nerdctl", "docker-compose"].contains(&name) {
                return self.container(&args[index..], &words[index..], input, &state);
            } else if let Some(script) = next.filter(|_| in_shell && is_command_option(word)) {
                return self.run_shell(script, &args[index + 2..], state);
            } else if let Some(script) = self
                .files
                .get(&self.file_name(&arg.text))
                .filter(|_| index == 0 || in_shell || words[0] == "nohup")
            {
                return self.run_shell(&script.clone(), &args[index.min(args.len() - 1)..], state);
            } else if is_remote
                && word.contains(' ')
                && (word.contains("vllm") || word.contains("sglang"))
            {
                let inner = arg.text.split_once('=').filter(|_| word.starts_with("--"));
                let text = inner.map_or(&*arg.text, |(_, command)| command).to_owned();
                return self.run_shell(&Arg { text, line: arg.line }, &[], state);
            } else if let Some(unset) = next.filter(|_| {
                word == "-u"
                    && words[..index].last().is_some_and(|last| last == "env" || is_name(last))
            }) {
                self.assign(&mut state, &unset.text, Value::Unset, arg.line)?;
            } else if self.pass(&mut state, arg)? {
                has_settings |=
                    split_assignment(word).is_some_and(|(name, _)| is_bucket_variable(name));
            }
        }
        match input.filter(|_| in_shell || is_remote) {
            Some(script) => self.run_shell(script, &[], state),
            None if has_settings => {
                self.found(Server::VllmModule, Certainty::Program, &[], line, &state)
            }
            None => Ok(()),
        }
    }

    /// Follows `script` in a new shell. The first of `args` is its `$0`.
    fn run_shell(&mut self, script: &Arg, args: &[Arg], mut state: State) -> Result<()> {
        self.set_arguments(&mut state, args.get(1..).unwrap_or_default())?;
        self.run_text(script, state).map(drop)
    }

    fn container(
        &mut self,
        args: &[Arg],
        words: &[String],
        input: Option<&Arg>,
        host: &State,
    ) -> Result<()> {
        let line = args[0].line;
        let verbs = ["run", "create", "exec", "up"];
        let Some(verb) = words.iter().position(|word| verbs.contains(&word.as_str())) else {
            return Ok(());
        };
        if words[verb] == "up" {
            return self.found(Server::EntryPoint, Certainty::Program, &[], line, host);
        }
        let names = args.iter().map(|arg| self.doubts.show(&arg.text)).collect_vec();
        let earlier = names
            .iter()
            .find_map(|name| self.containers.get(name))
            .filter(|_| words[verb] == "exec");
        let mut state = Rc::clone(earlier.unwrap_or(&self.given));
        let (mut flags, mut own_name) = (Vec::new(), None);
        let mut index = verb + 1;
        while let Some(word) = words.get(index) {
            let is_entry_point = words[index - 1] == "--entrypoint";
            let is_script = is_command_option(word)
                && words.get(index + 1).is_some_and(|next| next.contains(' '));
            let is_shell = SHELLS.contains(&base_name(word)) && !is_entry_point;
            if is_script || is_shell || word == "env" || start(&words[index..]).is_some() {
                break;
            }
            let (option, joined) = match args[index].text.split_once('=') {
                Some((option, value)) if option.starts_with("--") || option == "-e" => {
                    (without_marks(option), Some(value))
                }
                Some(_) if word.starts_with("-e") => ("-e".to_owned(), args[index].text.get(2..)),
                _ => (word.clone(), None),
            };
            let value = joined.map(|text| Arg { text: text.to_owned(), line: args[index].line });
            let value = value.or_else(|| args.get(index + 1).cloned());
            match (option.as_str(), value) {
                ("-e" | "--env", Some(value)) => self.pass_in(&mut state, &value, host)?,
                ("--env-file", Some(path)) => self.unread(&path),
                ("--name", Some(name)) => own_name = Some(self.doubts.show(&name.text)),
                // Docker's `-d -p`, not vLLM's data-parallel size.
                ("-dp", Some(ports)) if ports.text.contains(':') => {}
                _ => {
                    flags.push(args[index].clone());
                    index += 1;
                    continue;
                }
            }
            index += if joined.is_some() { 1 } else { 2 };
        }
        if let Some(name) = own_name {
            self.containers.insert(name, Rc::clone(&state));
        }
        let servers_before = self.launches.len();
        match args.get(index..).filter(|command| !command.is_empty()) {
            Some([option, script, rest @ ..]) if is_command_option(&option.text) => {
                self.run_shell(script, rest, Rc::clone(&state))?;
            }
            Some(command) => {
                self.nested(line, |shell| shell.program(command, input, false, Rc::clone(&state)))?;
            }
            None if words[verb] == "exec" => {}
            None => self.image(&flags, line, &state)?,
        }
        let is_client = words.iter().tuple_windows().any(|(a, b)| a == "vllm" && b == "bench");
        if self.launches.len() == servers_before && words[verb] != "exec" && !is_client {
            self.found(Server::VllmModule, Certainty::Program, &[], line, &state)?;
        }
        if self.launches.len() > servers_before {
            self.note_left_outside(host, &state);
        }
        Ok(())
    }

    /// Docker's `-e NAME=value`, or `-e NAME` for the host's value.
    fn pass_in(&mut self, state: &mut State, arg: &Arg, host: &State) -> Result<()> {
        if self.pass(state, arg)? {
            return Ok(());
        }
        let name = without_marks(&arg.text);
        match host.get(&name) {
            Some(binding) => {
                let marks: String = arg.text.chars().filter(|c| !c.is_ascii()).collect();
                let value = match &binding.value {
                    Value::Unset => Value::Unset,
                    value => Value::Text(format!("{}{marks}", value.first())),
                };
                self.bind(state, &name, Binding { value, is_exported: true, line: binding.line })
            }
            None => {
                if !is_certain(&arg.text) {
                    self.unread(arg);
                }
                Ok(())
            }
        }
    }
}
