//! What a server is started with, once its command is found.

use itertools::Itertools;

use super::Shell;
use super::state::{State, Value};
use super::syntax::is_name;
use crate::Result;
use crate::settings::names::gaudi::CONTIGUOUS;
use crate::settings::read::arguments::{Arg, Arguments, Audience, switch};
use crate::settings::read::doubt::{Cause, is_certain, without_marks};
use crate::settings::read::flags;
use crate::settings::read::launch::{Launch, Variable};
use crate::settings::read::layers::stray_note;
use crate::settings::{Runner, is_bucket_variable, reader_of};

/// The variables that the entry point of vllm-gaudi's image turns into flags.
const ENTRY_POINT_FLAGS: [(&str, &str); 2] =
    [("MAX_MODEL_LEN", "--max-model-len"), ("MAX_NUM_SEQS", "--max-num-seqs")];
const ENTRY_POINT_CACHING: &str = "ENABLE_PREFIX_CACHING";
const ENTRY_POINT_ARGUMENTS: &str = "EXTRA_ARGS";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Server {
    VllmServe,
    VllmModule,
    Sglang,
    /// An image's own entry point, set up by variables alone.
    EntryPoint,
}

/// How sure it is that a command starts a server. Only the surest of a script count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// No command: the variables at the end of the file.
    File,
    /// Some program that is given bucket variables.
    Program,
    Server,
}

impl Shell {
    /// A container with no command of its own: what follows the image goes to its entry point.
    pub(super) fn image(&mut self, args: &[Arg], line: u64, state: &State) -> Result<()> {
        if Arguments::from_words(args, &self.doubts, Audience::Server)?.by_key.is_empty() {
            return self.found(Server::EntryPoint, Certainty::Program, &[], line, state);
        }
        let is_sglang = args.iter().any(|arg| arg.text.starts_with("--model-path"));
        let server = if is_sglang { Server::Sglang } else { Server::VllmServe };
        self.found(server, Certainty::Server, args, line, state)
    }

    pub(super) fn found(
        &mut self,
        server: Server,
        certainty: Certainty,
        args: &[Arg],
        line: u64,
        state: &State,
    ) -> Result<()> {
        self.spend((state.len() + args.len() + 16) * super::STEP * 8, line)?;
        let mut launch = Launch { source: self.doubts.place(line), ..Launch::default() };
        for (name, binding) in state.iter().filter(|(name, _)| !self.given.contains_key(*name)) {
            let (text, source) = (binding.value.first(), self.doubts.place(binding.line));
            if binding.line == 0 || !is_name(name) {
                continue;
            } else if !is_bucket_variable(name) {
                let is_near_miss = name.starts_with("VLLM_") && name.contains("BUCKET");
                self.notes.extend(is_near_miss.then(|| stray_note(name, &source)).flatten());
                continue;
            }
            if certainty == Certainty::Server
                && !binding.is_exported
                && binding.value != Value::Unset
            {
                self.notes.push(format!(
                    "{source}: {name} is taken, but the server sees it only if it is exported"
                ));
            }
            let variable = match self.doubts.explain(text, name, &format!("-e {name}=VALUE")) {
                Some(why) => Variable::Doubtful(why),
                None if binding.value == Value::Unset => Variable::Unset,
                None => Variable::Set { value: text.to_owned(), source },
            };
            launch.variables.insert(name.clone(), variable);
        }
        let mut args = args.to_vec();
        if server == Server::EntryPoint && device(state) != Some(Runner::Tpu) {
            args.splice(..0, self.entry_point(&mut launch, state));
        }
        // Pathways keeps all ranks in one process.
        let is_pathways =
            state.get("JAX_PLATFORMS").is_some_and(|jax| jax.value.first().contains("proxy"));
        let is_serve = server == Server::VllmServe && !is_pathways;
        let audience = if is_serve { Audience::VllmServe } else { Audience::Server };
        launch.arguments = Arguments::from_words(&args, &self.doubts, audience)?;
        launch.runner = if server == Server::Sglang { Some(Runner::Sglang) } else { device(state) };
        self.note_unread_arguments(&args);
        let says_something = !launch.variables.is_empty() || !launch.arguments.by_key.is_empty();
        if says_something || certainty != Certainty::Program {
            self.launches.push((certainty, launch));
        }
        Ok(())
    }

    /// The flags that vllm-gaudi's entry point makes of its variables.
    fn entry_point(&mut self, launch: &mut Launch, state: &State) -> Vec<Arg> {
        let own = ENTRY_POINT_FLAGS.map(|(name, _)| name).into_iter();
        self.read_unnamed.extend(own.chain([ENTRY_POINT_ARGUMENTS, ENTRY_POINT_CACHING]));
        let set = |name| {
            let binding = state.get(name).filter(|binding| !binding.value.first().is_empty())?;
            Some(Arg { text: binding.value.first().to_owned(), line: binding.line })
        };
        let mut args = Vec::new();
        for (name, flag) in ENTRY_POINT_FLAGS {
            args.extend(
                set(name).map(|value| Arg { text: format!("{flag}={}", value.text), ..value }),
            );
        }
        if let Some(Arg { text, line }) = set(ENTRY_POINT_ARGUMENTS) {
            let words = text.split_ascii_whitespace();
            args.extend(words.map(|word| Arg { text: word.to_owned(), line }));
        }
        if let Some(Arg { text, line }) = set(ENTRY_POINT_CACHING) {
            if let Ok(caches) = switch("", &text) {
                let (value, source) = ((!caches).to_string(), self.doubts.place(line));
                launch.variables.insert(CONTIGUOUS.to_owned(), Variable::Set { value, source });
            }
            args.push(Arg { text: format!("--enable-prefix-caching={text}"), line });
        }
        if let Some(model) =
            set("MODEL").filter(|_| !args.is_empty() || !launch.variables.is_empty())
        {
            self.notes.push(format!(
                "{}: given MODEL, the entry point of vllm-gaudi's image takes the token budget, the block size \
                 and more bucket variables from its own table; for those, add --log, or read the \
                 vllm_server.sh that it writes under DRY_RUN=1",
                self.doubts.place(model.line)
            ));
        }
        args
    }

    /// Points out words that may hold more flags. A model's name or a flag's value is no such word.
    fn note_unread_arguments(&mut self, args: &[Arg]) {
        for (index, arg) in args.iter().enumerate() {
            let previous = index.checked_sub(1).map(|before| args[before].text.as_str());
            if previous == Some("--config") {
                self.unread(arg);
            }
            let doubt = self.doubts.find(&arg.text).filter(|doubt| doubt.cause != Cause::Condition);
            let Some(doubt) = doubt.filter(|_| without_marks(&arg.text).is_empty()) else {
                continue;
            };
            let written = doubt.written.to_uppercase();
            let is_named_so =
                ["ARG", "FLAG", "OPT", "$@", "$*"].iter().any(|part| written.contains(part));
            let follows_value =
                previous.is_some_and(|text| flags::name_of(text).is_none() || text.contains('='));
            if is_named_so
                || (follows_value && !written.contains("MODEL") && !written.contains("IMAGE"))
            {
                self.unread(arg);
            }
        }
    }

    /// Notes that `arg` stands for settings that are out of sight.
    pub(super) fn unread(&mut self, arg: &Arg) {
        let variable = self.doubts.find(&arg.text).and_then(|doubt| doubt.variable.as_ref());
        let remedy = match variable.filter(|_| without_marks(&arg.text).is_empty()) {
            Some(name) => format!("give it with -e {name}=VALUE"),
            None if is_certain(&arg.text) => "give them with --env-file, -e or flags".to_owned(),
            None => "give them with -e or flags".to_owned(),
        };
        let (source, shown) = (self.doubts.place(arg.line), self.doubts.show(&arg.text));
        self.notes
            .push(format!("{source}: {shown} is not read; if it holds bucket settings, {remedy}"));
    }

    pub(super) fn note_left_outside(&mut self, host: &State, container: &State) {
        let is_left = |name: &&String| !container.contains_key(*name) && is_bucket_variable(name);
        for name in host.keys().filter(is_left).filter(|name| host[*name].line != 0) {
            let source = self.doubts.place(host[name].line);
            self.notes.push(format!(
                "{source}: {name} is left out: the container is not given it with -e"
            ));
        }
    }
}

/// The runner, if the variables speak of one kind of device only.
fn device(state: &State) -> Option<Runner> {
    let runners = state.keys().filter_map(|name| match name.split('_').next() {
        _ if name.starts_with("PT_HPU_") || name.starts_with("HABANA_") => Some(Runner::Gaudi),
        Some("TPU" | "JAX" | "LIBTPU") => Some(Runner::Tpu),
        _ if name == "CUDA_VISIBLE_DEVICES" => Some(Runner::Vllm),
        _ => reader_of(name),
    });
    // CUDA_VISIBLE_DEVICES lingers in scripts for other devices, so it can only withhold a hint.
    runners.into_iter().all_equal_value().ok().filter(|&runner| runner != Runner::Vllm)
}
