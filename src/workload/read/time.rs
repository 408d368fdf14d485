//! Arrival times, to the nanosecond: numbers in some unit, or dates in their usual spellings.

use std::sync::LazyLock;

use itertools::Itertools;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use regex::Regex;

use crate::workload::TimeUnit;
use crate::workload::number::{Fault, Notation};
use crate::{Error, Result};

const SECOND_NS: i64 = 1_000_000_000;
const DAY_NS: i64 = 86_400 * SECOND_NS;
const MOST_UNSETTLED_DAYS: usize = 10_000;
const NOT_A_TIME: Fault = "is neither a number nor a date and time such as 2024-05-17 09:30:00.25";
const OUT_OF_RANGE: Fault = "is more than 290 years from the origin; check --time-unit";
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// A day in any spelling, then the time of day and its zone.
static SPELLED: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? *([ap]m)?";
    let zone = r"(?:z|utc|gmt)? *(?:([+-])(\d\d):?(\d\d)?)?(?: *utc)?";
    Regex::new(&format!("(?i-u)^([[:ascii:]]*?)[ t:_,]+{time} *{zone}$")).expect("a fixed pattern")
});

/// Reads the times of one column.
pub(super) struct Clock {
    unit: Option<TimeUnit>,
    /// The unit of numbers that are not times since 1970, if the format is known.
    expected_unit: Option<TimeUnit>,
    kind: Option<Kind>,
    /// Days such as 03/04/2024, as their two numbers and year. Until they are settled, times count from made-up days.
    unsettled: Vec<(i8, i8, i16)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Number,
    Date,
    DayOrMonthFirst,
}

impl Clock {
    pub(super) fn new(unit: Option<TimeUnit>) -> Self {
        Self { unit, expected_unit: None, kind: None, unsettled: Vec::new() }
    }

    pub(super) fn expect(&mut self, unit: TimeUnit) {
        self.expected_unit = Some(unit);
    }

    /// Nanoseconds from an origin of the column's own. `day` is the text of a separate date column, if any.
    pub(super) fn read(
        &mut self,
        text: &[u8],
        day: &[u8],
        notation: &Notation,
    ) -> Result<i64, Fault> {
        let (kind, ns) = match text.contains(&b':') {
            true => self.date_and_time(text, day)?,
            false => (Kind::Number, self.number(text, notation)?),
        };
        if *self.kind.get_or_insert(kind) != kind {
            return Err("is spelled unlike the times before it; use one spelling");
        }
        Ok(ns)
    }

    fn number(&mut self, text: &[u8], notation: &Notation) -> Result<i64, Fault> {
        let scaled = |power| {
            let is_date = || text.iter().skip(1).any(|byte| b"-/".contains(byte));
            notation.scaled(text, power).map_err(|fault| if is_date() { NOT_A_TIME } else { fault })
        };
        if self.unit.is_none() {
            // A time since 1970 shows its unit by its size: these ranges are the years 2001 to 2096.
            self.unit = match scaled(0)? {
                1_000_000_000..4_000_000_000 => Some(TimeUnit::Seconds),
                1_000_000_000_000..4_000_000_000_000 => Some(TimeUnit::Milliseconds),
                1_000_000_000_000_000..4_000_000_000_000_000 => Some(TimeUnit::Microseconds),
                1_000_000_000_000_000_000..4_000_000_000_000_000_000 => Some(TimeUnit::Nanoseconds),
                _ => self.expected_unit,
            };
        }
        let power = match self.unit.ok_or("has no unit; give --time-unit s, ms, us or ns")? {
            TimeUnit::Seconds => 9,
            TimeUnit::Milliseconds => 6,
            TimeUnit::Microseconds => 3,
            TimeUnit::Nanoseconds => 0,
        };
        scaled(power)?.try_into().map_err(|_| OUT_OF_RANGE)
    }

    fn date_and_time(&mut self, text: &[u8], day: &[u8]) -> Result<(Kind, i64), Fault> {
        if let Ok(pieces) = Pieces::parse(text)
            && let Some(time) = pieces.time()
        {
            let offset = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
            let ns = since_epoch(pieces.date(), in_day(time, offset.into()))?;
            return Ok((Kind::Date, ns));
        }
        let text = String::from_utf8_lossy(text).replace(['\u{a0}', '\u{202f}'], " ");
        let has_own_day = text.split(':').next().is_some_and(|start| start.len() > 2);
        let text =
            if has_own_day { text } else { format!("{} {text}", String::from_utf8_lossy(day)) };
        let parts = SPELLED.captures(&text).ok_or(NOT_A_TIME)?;
        let time = time_of_day(&parts).ok_or(NOT_A_TIME)?;
        match spelled_day(&parts[1]).ok_or(NOT_A_TIME)? {
            Day::Certain(date) => Ok((Kind::Date, since_epoch(date, time)?)),
            Day::Either(day) => {
                let index =
                    self.unsettled.iter().rposition(|&known| known == day).unwrap_or_else(|| {
                        self.unsettled.push(day);
                        self.unsettled.len() - 1
                    });
                if index >= MOST_UNSETTLED_DAYS {
                    return Err("is one of too many different days; write dates as 2024-05-17");
                }
                // A zone can move a time into the day before or after.
                Ok((Kind::DayOrMonthFirst, (3 * index as i64 + 1) * DAY_NS + time))
            }
        }
    }

    /// Whether the times read so far are in their true order.
    pub(super) fn is_settled(&self) -> bool {
        self.unsettled.is_empty()
    }

    /// Decides whether the day or the month comes first, from all the days of the file, and mends `times`.
    pub(super) fn settle<'a>(self, times: impl Iterator<Item = &'a mut i64>) -> Result<()> {
        // Within one day the order does not matter.
        let [(a, b, year), _, ..] = self.unsettled[..] else { return Ok(()) };
        let midnights = |day_first: bool| -> Option<Vec<i64>> {
            let dates = self.unsettled.iter().map(|&(a, b, year)| match day_first {
                true => Date::new(year, b, a),
                false => Date::new(year, a, b),
            });
            dates.map(|date| since_epoch(date.ok()?, 0).ok()).collect()
        };
        let midnights = [true, false].into_iter().filter_map(midnights).dedup().exactly_one();
        let midnights = midnights.map_err(|_| {
            Error::input(format!(
                "dates such as {a:02}/{b:02}/{year} do not show whether the day or the month comes \
                 first; write them as year-month-day"
            ))
        })?;
        for time in times {
            let (index, since_day_before) = (*time / (3 * DAY_NS), *time % (3 * DAY_NS));
            *time = midnights[index as usize].saturating_add(since_day_before - DAY_NS);
        }
        Ok(())
    }
}

fn since_epoch(date: Date, in_day_ns: i64) -> Result<i64, Fault> {
    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let seconds = DateTime::from(date).duration_since(EPOCH).as_secs();
    let ns = seconds.checked_mul(SECOND_NS).and_then(|ns| ns.checked_add(in_day_ns));
    ns.ok_or("is not between the years 1678 and 2261")
}

fn in_day(time: Time, offset_seconds: i64) -> i64 {
    time.duration_since(Time::midnight()).as_nanos() as i64 - offset_seconds * SECOND_NS
}

fn time_of_day(parts: &regex::Captures<'_>) -> Option<i64> {
    let part = |index| parts.get(index).map_or("", |part| part.as_str());
    let number = |index| part(index).parse::<i8>().unwrap_or(0);
    let hour = match (part(6).to_ascii_lowercase().as_str(), number(2)) {
        ("", hour) => hour,
        (half, hour @ 1..=12) => hour % 12 + if half == "pm" { 12 } else { 0 },
        _ => return None,
    };
    let nanoseconds = format!("{:0<9.9}", part(5)).parse().ok()?;
    let (zone_hours, zone_minutes) = (i64::from(number(8)), i64::from(number(9)));
    let offset = (zone_hours * 60 + zone_minutes) * if part(7) == "-" { -60 } else { 60 };
    let time = Time::new(hour, number(3), number(4), nanoseconds).ok()?;
    (zone_hours < 24 && zone_minutes < 60).then(|| in_day(time, offset))
}

enum Day {
    Certain(Date),
    Either((i8, i8, i16)),
}

/// Reads `2024/05/17`, `17.05.2024`, `Fri, 17 May 2024`, `May 17, 2024` or `5/17/24`.
fn spelled_day(text: &str) -> Option<Day> {
    let words = || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let month = words().find_map(|word| {
        MONTHS
            .iter()
            .position(|month| word.get(..3).is_some_and(|start| month.eq_ignore_ascii_case(start)))
    });
    let numbers =
        words().filter_map(|word| word.trim_end_matches(char::is_alphabetic).parse().ok());
    let numbers: Vec<i16> = numbers.take(4).collect();
    let small = |number: i16| i8::try_from(number).ok().filter(|number| (1..=31).contains(number));
    let full = |year: i16| if year < 100 { year + 2000 } else { year };
    let (year, month, day) = match (month, &numbers[..]) {
        (Some(month), &[year @ 1000..=9999, day] | &[day, year]) => {
            (full(year), month as i16 + 1, day)
        }
        (None, &[year @ 1000..=9999, month, day]) => (year, month, day),
        (None, &[day, month, year]) if text.contains('.') => (full(year), month, day),
        (None, &[a, b, year]) if a.min(b) <= 12 => {
            return Some(Day::Either((small(a)?, small(b)?, full(year))));
        }
        _ => return None,
    };
    Date::new(year, small(month)?, small(day)?).ok().map(Day::Certain)
}
