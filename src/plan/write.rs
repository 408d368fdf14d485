//! Plan files as text. Written here and not by serde's formats, which would spread a bucket over several lines.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use itertools::Itertools;
use serde_yaml::Value;

use super::{FORMAT, Plan, WarmupStep};
use crate::{Extent, Result};

impl Plan {
    /// Writes the plan file as YAML.
    pub fn write_yaml(&self, mut out: impl Write) -> Result<()> {
        let out = &mut out;
        for (key, value) in self.header()? {
            match value.as_mapping().filter(|entries| !entries.is_empty()) {
                Some(entries) => {
                    writeln!(out, "{key}:")?;
                    entries.iter().try_for_each(|(k, v)| {
                        writeln!(out, "  {}: {}", Flow(k, YAML), Flow(v, YAML))
                    })?;
                }
                None => writeln!(out, "{key}: {}", Flow(&value, YAML))?,
            }
        }
        writeln!(out, "buckets:")?;
        for (name, grid) in self.listed_in_order() {
            writeln!(out, "  {}:", Text(name, YAML))?;
            grid.iter().try_for_each(|bucket| writeln!(out, "    - {}", Bucket(bucket)))?;
        }
        writeln!(out, "graphs: {}\nwarmup:", self.graphs())?;
        self.warmup().try_for_each(|step| writeln!(out, "  - {}", Step(step, YAML)))?;
        writeln!(out, "profile_run:")?;
        self.profile_run()
            .into_iter()
            .try_for_each(|step| writeln!(out, "  - {}", Step(step, YAML)))?;
        Ok(())
    }

    /// Writes the plan file as JSON.
    pub fn write_json(&self, mut out: impl Write) -> Result<()> {
        let out = &mut out;
        writeln!(out, "{{")?;
        for (key, value) in self.header()? {
            writeln!(out, "  \"{key}\": {},", Flow(&value, JSON))?;
        }
        write!(out, "  \"buckets\": {{")?;
        for (index, (name, grid)) in self.listed_in_order().enumerate() {
            write!(out, "{}\n    {}: ", if index == 0 { "" } else { "," }, Text(name, JSON))?;
            json_list(out, "    ", grid.iter().map(Bucket))?;
        }
        write!(out, "\n  }},\n  \"graphs\": {},\n  \"warmup\": ", self.graphs())?;
        json_list(out, "  ", self.warmup().map(|step| Step(step, JSON)))?;
        write!(out, ",\n  \"profile_run\": ")?;
        json_list(out, "  ", self.profile_run().into_iter().map(|step| Step(step, JSON)))?;
        Ok(writeln!(out, "\n}}")?)
    }

    /// The plan file as YAML.
    pub fn to_yaml(&self) -> Result<String> {
        collected(|out| self.write_yaml(out))
    }

    /// The plan file as JSON.
    pub fn to_json(&self) -> Result<String> {
        collected(|out| self.write_json(out))
    }

    fn header(&self) -> Result<Vec<(&'static str, Value)>> {
        let settings = &self.settings;
        let fields = [
            Some(("format", Ok(FORMAT.into()))),
            Some(("runner", Ok(self.runner.name().into()))),
            Some(("stock", Ok(self.stock.into()))),
            Some(("engine", serde_yaml::to_value(&settings.engine))),
            Some(("env", serde_yaml::to_value(&settings.env))),
            (!settings.axes.is_empty()).then(|| ("axes", serde_yaml::to_value(&settings.axes))),
            settings.bucket_file.as_deref().map(|text| ("bucket_file", Ok(text.into()))),
        ];
        fields
            .into_iter()
            .flatten()
            .map(|(key, value)| Ok((key, value.map_err(io::Error::other)?)))
            .collect()
    }

    fn listed_in_order(&self) -> impl Iterator<Item = (&str, &crate::runner::Grid)> {
        self.phases
            .iter()
            .filter_map(|phase| Some((phase.name(), self.listed.0.get(phase.name())?)))
    }
}

fn collected(write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<String> {
    let mut bytes = Vec::new();
    write(&mut bytes)?;
    Ok(String::from_utf8(bytes).map_err(io::Error::other)?)
}

fn json_list(
    out: &mut impl Write,
    indent: &str,
    items: impl Iterator<Item = impl Display>,
) -> io::Result<()> {
    write!(out, "[\n{indent}  {}\n{indent}]", items.format(&format!(",\n{indent}  ")))
}

/// Whether all text is quoted.
#[derive(Clone, Copy)]
struct Quoted(bool);
const YAML: Quoted = Quoted(false);
const JSON: Quoted = Quoted(true);

struct Text<'a>(&'a str, Quoted);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
        let &Self(text, Quoted(always)) = self;
        let plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
            && !KEYWORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
        if plain && !always {
            return f.write_str(text);
        }
        f.write_char('"')?;
        for c in text.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}"),
                '\n' => f.write_str("\\n"),
                // Read back, these would be taken for line breaks or spaces, or refused.
                '\0'..='\x1f'
                | '\x7f'..='\u{a0}'
                | '\u{2028}'
                | '\u{2029}'
                | '\u{feff}'
                | '\u{fffe}'
                | '\u{ffff}' => {
                    write!(f, "\\u{:04x}", u32::from(c))
                }
                _ => f.write_char(c),
            }?;
        }
        f.write_char('"')
    }
}

/// A value on one line.
struct Flow<'a>(&'a Value, Quoted);

impl Display for Flow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flow = |value| Flow(value, self.1);
        match self.0 {
            Value::Null | Value::Tagged(_) => f.write_str("null"),
            Value::Bool(value) => value.fmt(f),
            Value::Number(value) => value.fmt(f),
            Value::String(text) => Text(text, self.1).fmt(f),
            Value::Sequence(items) => write!(f, "[{}]", items.iter().map(flow).format(", ")),
            Value::Mapping(entries) => {
                let entries = entries
                    .iter()
                    .format_with(", ", |(k, v), f| f(&format_args!("{}: {}", flow(k), flow(v))));
                write!(f, "{{{entries}}}")
            }
        }
    }
}

struct Bucket(Extent);

impl Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Extent::Size(size) => size.fmt(f),
            Extent::Shape(shape) => {
                write!(f, "[{}, {}, {}]", shape.batch, shape.query, shape.blocks)
            }
        }
    }
}

struct Step<'a>(WarmupStep<'a>, Quoted);

impl Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (step, mark) = (&self.0, if self.1.0 { "\"" } else { "" });
        write!(
            f,
            "{{{mark}phase{mark}: {}, {mark}shape{mark}: {}",
            Text(&step.phase, self.1),
            Bucket(step.shape)
        )?;
        if let Some(requests) = step.requests {
            write!(f, ", {mark}requests{mark}: {requests}")?;
        }
        f.write_char('}')
    }
}
