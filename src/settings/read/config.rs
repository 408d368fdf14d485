//! `--config`: settings as YAML or JSON.
//!
//! Keys and values are checked inside the visitors, because only there does the parser add the line.

use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::arguments::{Arguments, Audience, Place};
use super::doubt::Doubts;
use super::flags::{FLAGS, Flag};
use crate::settings::variables::nearest;
use crate::settings::{Settings, env_values, yaml};
use crate::{Error, Result};

const TOP_KEYS: [&str; 5] = ["runner", "engine", "env", "axes", "bucket_file"];

/// Reads YAML or JSON with `runner`, `engine`, `env` and, for a custom runner, `axes`.
/// Engine keys may be spelt as the servers' flags are.
pub fn config(text: &str) -> Result<Settings> {
    let (mut settings, mut arguments) = (Settings::default(), Arguments::default());
    let top = Top { settings: &mut settings, arguments: &mut arguments };
    let text = text.replace('\u{a0}', " ");
    yaml::refuse_costly(&text)?;
    serde_yaml::Deserializer::from_str(&text).deserialize_any(top).map_err(yaml::explained)?;
    arguments.apply(&mut settings)?;
    settings.sources.clear();
    Ok(settings)
}

struct Top<'a> {
    settings: &'a mut Settings,
    arguments: &'a mut Arguments,
}

impl<'de> Visitor<'de> for Top<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with runner, engine and env (a .env file or script goes to --env-file)")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Env(
            #[serde(deserialize_with = "env_values::as_text")]
            std::collections::BTreeMap<String, String>,
        );

        let mut seen = BTreeSet::new();
        while let Some(key) = map.next_key_seed(Key { known: &TOP_KEYS, seen: &mut seen })? {
            match key {
                "runner" => self.settings.runner = map.next_value()?,
                "engine" => map.next_value_seed(EngineKeys(self.arguments))?,
                "env" => self.settings.env = map.next_value::<Env>()?.0,
                "axes" => self.settings.axes = map.next_value()?,
                _ => self.settings.bucket_file = map.next_value()?,
            }
        }
        Ok(())
    }
}

/// Lets a visitor be the seed of whatever value comes next.
macro_rules! seed {
    ($visitor:ident, $value:ty) => {
        impl<'de> DeserializeSeed<'de> for $visitor<'_> {
            type Value = $value;

            fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<$value, D::Error> {
                input.deserialize_any(self)
            }
        }
    };
}

struct Key<'a> {
    known: &'a [&'static str],
    seen: &'a mut BTreeSet<&'static str>,
}

seed!(Key, &'static str);

impl Visitor<'_> for Key<'_> {
    type Value = &'static str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, written: &str) -> Result<&'static str, E> {
        let name = written.trim().to_lowercase().replace('-', "_");
        match nearest(&name, self.known.iter().copied()) {
            Some(key) if key != name => Err(format!("unknown key {written}; did you mean {key}?")),
            Some(key) if self.seen.insert(key) => Ok(key),
            Some(key) => Err(format!("{key} is set twice")),
            None if Flag::named(&name).is_some() => Err(format!("{written} belongs under engine")),
            None if crate::settings::is_bucket_variable(written) => {
                Err(format!("{written} belongs under env"))
            }
            None if self.known == TOP_KEYS => {
                Err(format!("unknown key {written}; a config has runner, engine, env and axes"))
            }
            None => Err(format!("no runner has the key {written}")),
        }
        .map_err(E::custom)
    }
}

struct EngineKeys<'a>(&'a mut Arguments);

seed!(EngineKeys, ());

impl<'de> Visitor<'de> for EngineKeys<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of engine keys")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let known: Vec<_> = FLAGS.iter().map(|flag| flag.name).collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = map.next_key_seed(Key { known: &known, seen: &mut seen })? {
            map.next_value_seed(EngineValue { name, arguments: self.0 })?;
        }
        Ok(())
    }
}

struct EngineValue<'a> {
    name: &'static str,
    arguments: &'a mut Arguments,
}

seed!(EngineValue, ());

impl EngineValue<'_> {
    fn take<E: de::Error>(self, value: &Value) -> Result<(), E> {
        let place = Place { doubts: &Doubts::default(), line: 0, audience: Audience::Padplan };
        let mut alone = Arguments::default();
        let checked = alone
            .put(self.name, value, &place)
            .and_then(|_| alone.apply(&mut Settings::default()))
            .and_then(|()| self.arguments.put(self.name, value, &place));
        checked.map(drop).map_err(|error| match error {
            Error::Setting { name, problem } if name == self.name => E::custom(problem),
            other => E::custom(other),
        })
    }
}

macro_rules! take_as_text {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E: de::Error>(self, value: $type) -> Result<(), E> {
            self.take(&value.to_string().into())
        })*
    };
}

impl<'de> Visitor<'de> for EngineValue<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a value for {}", self.name)
    }

    take_as_text!(visit_str: &str, visit_bool: bool, visit_u64: u64, visit_i64: i64, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        self.take(&Value::deserialize(SeqAccessDeserializer::new(items))?)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<(), A::Error> {
        self.take(&Value::deserialize(MapAccessDeserializer::new(members))?)
    }
}
