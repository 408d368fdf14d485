//! Python's printed values, and JSON as the servers accept it, with sizes such as `8k` left bare.

use serde_json::{Map, Value};

use crate::limits::MAX_SETTINGS_BYTES;

const MAX_DEPTH: usize = 64;

/// The value at the start of `text`, and what follows it. `Name(a=1)` is read as a map and a tuple as a list;
/// whatever else is not JSON, such as `<Mode.FULL: 2>`, is text.
pub(super) fn parse(text: &str) -> Option<(Value, &str)> {
    if text.len() as u64 > MAX_SETTINGS_BYTES {
        return None;
    }
    let mut reader = Reader(text);
    Some((reader.value(0)?, reader.0))
}

struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn eat(&mut self, wanted: &[char]) -> Option<char> {
        self.0 = self.0.trim_start();
        let next = self.0.chars().next().filter(|next| wanted.contains(next))?;
        self.0 = &self.0[1..];
        Some(next)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.0.split_at(bytes);
        self.0 = rest;
        taken
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            return None;
        }
        match self.eat(&['{', '[', '(', '"', '\'', '<']) {
            Some('{') => self.items('}', depth),
            Some('[') => self.items(']', depth),
            Some('(') => self.items(')', depth),
            Some('<') => self.until('>'),
            Some(quote) => self.until(quote),
            None => self.bare(depth),
        }
    }

    fn until(&mut self, close: char) -> Option<Value> {
        let mut escaped = false;
        let end = self.0.find(|c| {
            let found = c == close && !escaped;
            escaped = c == '\\' && !escaped;
            found
        })?;
        Some(self.take(end + 1)[..end].into())
    }

    fn bare(&mut self, depth: usize) -> Option<Value> {
        let end = self.0.find([',', ':', '=', '(', ')', ']', '}']).unwrap_or(self.0.len());
        let word = self.take(end).trim_end();
        if self.eat(&['(']).is_some() {
            return self.items(')', depth);
        }
        Some(match word {
            "" => return None,
            "None" | "null" => Value::Null,
            "True" | "true" => true.into(),
            "False" | "false" => false.into(),
            _ => word.parse().map_or_else(|_| word.into(), Value::Number),
        })
    }

    fn items(&mut self, close: char, depth: usize) -> Option<Value> {
        let (mut list, mut map) = (Vec::new(), Map::new());
        while self.eat(&[close]).is_none() {
            let item = self.value(depth + 1)?;
            if self.eat(&[':', '=']).is_some() {
                map.insert(text_of(&item), self.value(depth + 1)?);
            } else {
                list.push(item);
            }
            if self.eat(&[',', close])? == close {
                break;
            }
        }
        let is_list = map.is_empty() && (close != '}' || !list.is_empty());
        Some(if is_list { list.into() } else { map.into() })
    }
}

/// A value as it would be typed after a flag.
pub(super) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
