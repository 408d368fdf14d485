//! A server's flags as they were given, before any is checked or converted.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::doubt::{self, Doubts};
use super::flags::{self, FLAGS, Flag, Rule};
use super::repr;
use crate::limits::at_most;
use crate::settings::Kind;
use crate::{Error, Result};

const MAX_FLAGS: u64 = 1000;

/// A word of a command, and its line.
#[derive(Clone, Debug)]
pub(super) struct Arg {
    pub text: String,
    pub line: u64,
}

/// Who a flag was meant for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Audience {
    /// Its data-parallel size is the rank count.
    #[default]
    Padplan,
    /// `vllm serve`, which by itself gives each TPU rank a process.
    VllmServe,
    /// Any other way to start a server.
    Server,
}

#[derive(Clone, Debug)]
pub(super) struct Given {
    pub flag: &'static Flag,
    pub text: String,
    pub source: String,
    pub audience: Audience,
    /// The error to give if this value is needed.
    pub doubt: Option<String>,
}

/// The last value given for each key.
#[derive(Clone, Debug, Default)]
pub(super) struct Arguments {
    pub by_key: BTreeMap<&'static str, Given>,
    /// JSON flags that were given whole, and so replace a weaker source's.
    sections: Vec<&'static str>,
}

/// Where a flag stands.
pub(super) struct Place<'a> {
    pub doubts: &'a Doubts,
    pub line: u64,
    pub audience: Audience,
}

impl Arguments {
    /// Reads the words after a server's command, passing over flags that do not bear on buckets.
    pub fn from_words(words: &[Arg], doubts: &Doubts, audience: Audience) -> Result<Self> {
        let mut arguments = Self::default();
        let is_value = |word: &&Arg| flags::name_of(&doubt::without_marks(&word.text)).is_none();
        let words = words.iter().flat_map(alternatives).collect_vec();
        let mut words = words.iter().peekable();
        let mut count = 0;
        while let Some(word) = words.next() {
            let (head, joined) = match word.text.split_once('=') {
                Some((head, value)) => (head, Some(value)),
                None => (word.text.as_str(), None),
            };
            let Some(name) = flags::name_of(&doubt::without_marks(head)) else { continue };
            let (name, kind) = match lookup(&name) {
                Some((flag, _)) if !name.contains('.') && !name.starts_with("no_") => {
                    (flag.name.to_owned(), flag.kind)
                }
                Some((flag, _)) if flag.kind == Kind::Switch => (name, Kind::Switch),
                Some(_) => (name, Kind::Text),
                None => continue,
            };
            let value = match (joined, kind) {
                (Some(value), _) => Some(value.to_owned()),
                (None, Kind::Switch) => {
                    let stated = words.next_if(|next| is_truth_value(&next.text));
                    Some(stated.map_or("true", |next| &next.text).to_owned())
                }
                (None, Kind::Sizes) => {
                    let is_size = |next: &&Arg| {
                        is_value(next) && !next.text.starts_with(|c: char| c.is_alphabetic())
                    };
                    Some(words.peeking_take_while(is_size).map(|next| &next.text).join(","))
                        .filter(|sizes| !sizes.is_empty())
                }
                (None, _) => words.next_if(is_value).map(|next| next.text.clone()),
            };
            let marks: String = head.matches(doubt::is_mark).collect();
            let value =
                value.or_else(|| (!marks.is_empty()).then(String::new)).ok_or_else(|| {
                    Error::setting(
                        head,
                        format!("needs a value (from {})", doubts.place(word.line)),
                    )
                })?;
            count = at_most("engine flags of one server", count + 1, MAX_FLAGS)?;
            let place = Place { doubts, line: word.line, audience };
            arguments.put(&name, &(value + &marks).into(), &place)?;
        }
        Ok(arguments)
    }

    /// Takes the flag `name`, in the table's form. False if there is no such flag.
    pub fn put(&mut self, name: &str, value: &Value, place: &Place) -> Result<bool> {
        let Some((flag, member)) = lookup(name).filter(|(flag, _)| name.contains(flag.name)) else {
            return Ok(false);
        };
        let mut text = repr::text_of(value);
        let earlier = self.by_key.get(flag.key).filter(|given| given.flag.name == flag.name);
        match (flag.rule, member) {
            _ if value.is_null() => return Ok(true),
            (Rule::Section, "") => {
                self.put_section(flag, value, place)?;
                return Ok(true);
            }
            (Rule::Section, _) => {
                for (member, value) in value.as_object().into_iter().flatten() {
                    self.put(&format!("{name}.{member}"), value, place)?;
                }
                return Ok(true);
            }
            (_, "") if name.starts_with("no_") && doubt::is_certain(&text) => {
                text = (!switch(name, &text)?).to_string();
            }
            (_, "") => {}
            (_, "+") => text = format!("{},{text}", earlier.map_or("", |given| &given.text)),
            (_, member) => text = with_member(earlier.map(|given| &*given.text), member, &text),
        }
        self.insert(flag, text, place);
        Ok(true)
    }

    fn put_section(&mut self, section: &'static Flag, value: &Value, place: &Place) -> Result<()> {
        let text = repr::text_of(value);
        let parsed = repr::parse(&text).filter(|(_, rest)| rest.trim().is_empty());
        if !self.sections.contains(&section.name) {
            self.sections.push(section.name);
        }
        match parsed.map(|(value, _)| value) {
            Some(Value::Object(members)) if members.keys().all(|key| doubt::is_certain(key)) => {
                for (member, value) in &members {
                    let name = format!("{}.{}", section.name, member.replace('-', "_"));
                    self.put(&name, value, place)?;
                }
            }
            // An optimisation level.
            Some(Value::Number(_)) => {}
            _ if doubt::is_certain(&text) => {
                let source = place.doubts.place(place.line);
                let problem = format!("must be a JSON object, not {text:?} (from {source})");
                return Err(Error::setting(section.name, problem));
            }
            _ => {
                for flag in FLAGS.iter().filter(|flag| flag.section() == Some(section.name)) {
                    self.insert(flag, text.clone(), place);
                }
            }
        }
        Ok(())
    }

    fn insert(&mut self, flag: &'static Flag, text: String, place: &Place) {
        // SGLang's JSON flag wins over its separate ones, in any order.
        let wins = |flag: &Flag| flag.section() == Some("cuda_graph_config");
        if !wins(flag) && self.by_key.get(flag.key).is_some_and(|given| wins(given.flag)) {
            return;
        }
        let typed = flags::typed(flag.section().unwrap_or(flag.name));
        let doubt = place.doubts.explain(&text, &typed, &typed);
        let source = place.doubts.place(place.line);
        self.by_key.insert(flag.key, Given { flag, text, source, audience: place.audience, doubt });
    }

    /// Takes every flag that `stronger` gives.
    pub fn overlay(&mut self, stronger: &Self) {
        let replaced = |section| stronger.sections.contains(&section);
        self.by_key.retain(|_, given| !given.flag.section().is_some_and(replaced));
        self.by_key.extend(stronger.by_key.clone());
        self.sections.extend(&stronger.sections);
    }
}

/// The flag that `name` stands for, and the dotted member of it or the `+` that appends to it.
fn lookup(name: &str) -> Option<(&'static Flag, &str)> {
    let negated =
        || Flag::named(name.strip_prefix("no_")?).filter(|flag| flag.kind == Kind::Switch);
    let appended = || Some((Flag::named(name.strip_suffix('+')?)?, "+"));
    let member = || {
        let (head, member) = name.split_once('.')?;
        Some((Flag::named(head).filter(|flag| flag.kind == Kind::Text)?, member))
    };
    let whole = Flag::named(name).or_else(negated).or_else(|| Flag::abbreviated(name));
    whole.map(|flag| (flag, "")).or_else(appended).or_else(member)
}

/// A quoted variable that holds one flag or another, as a condition goes, stands for all of them.
fn alternatives(word: &Arg) -> Vec<Arg> {
    let first = word.text.split(' ').next().unwrap_or_default();
    if first.starts_with('-') && first.ends_with(doubt::is_mark) {
        word.text.split(' ').map(|text| Arg { text: text.to_owned(), line: word.line }).collect()
    } else {
        vec![word.clone()]
    }
}

/// The JSON object `earlier` with the dotted `member` set to `text`, or extended by it after a `+`.
fn with_member(earlier: Option<&str>, member: &str, text: &str) -> String {
    const MAX_DEPTH: usize = 32;
    let Ok(mut whole) = earlier.map_or(Ok(json!({})), serde_json::from_str::<Value>) else {
        return earlier.unwrap_or_default().to_owned();
    };
    let parse = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
    let path = member.trim_end_matches('+').splitn(MAX_DEPTH, '.');
    let slot = path.fold(&mut whole, |outer, key| {
        if !outer.is_object() {
            *outer = json!({});
        }
        &mut outer[key]
    });
    *slot = if member.ends_with('+') {
        let items = slot.as_array().into_iter().flatten().cloned();
        items.chain(text.split(',').map(parse)).collect()
    } else {
        parse(text)
    };
    whole.to_string()
}

/// Whether `word` is a value for a switch, and not the next argument.
pub(crate) fn is_truth_value(word: &str) -> bool {
    switch("", word).is_ok()
}

/// Reads true or false as an engine key does.
pub(super) fn switch(name: &str, text: &str) -> Result<bool> {
    let mut engine = crate::Engine::default();
    match engine.set("prefix_caching", text) {
        Err(Error::Setting { problem, .. }) => Err(Error::setting(name, problem)),
        other => other.map(|()| engine.prefix_caching == Some(true)),
    }
}
