//! Pictures as data. Places are percentages of the plot, so that it stretches and its text keeps its size.

use askama::Template;

/// Ticks nearer than this would let their labels touch on a narrow screen.
const TICK_GAP_ACROSS: f64 = 11.0;
const TICK_GAP_UP: f64 = 8.0;

/// Charts that share their scales, a legend and a caption.
pub(super) struct Figure {
    pub title: String,
    pub caption: String,
    /// The class of each swatch, and its meaning.
    pub legend: Vec<(String, String)>,
    pub charts: Vec<Chart>,
}

#[derive(Template)]
#[template(path = "chart.html", whitespace = "suppress")]
pub(super) struct Chart {
    pub name: String,
    pub x: Axis,
    pub y: Axis,
    /// Later marks lie on top.
    pub marks: Vec<Mark>,
}

#[derive(Clone)]
pub(super) struct Axis {
    pub label: String,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn across(label: &str, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        Self::thinned(label, ticks, TICK_GAP_ACROSS)
    }

    pub fn up(label: &str, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        Self::thinned(label, ticks, TICK_GAP_UP)
    }

    /// Keeps the earlier of two ticks that are too near.
    fn thinned(label: &str, all: impl IntoIterator<Item = (f64, String)>, gap: f64) -> Self {
        let mut ticks: Vec<(f64, String)> = Vec::new();
        for (at, text) in all {
            if (0.0..=100.0).contains(&at) && ticks.iter().all(|(kept, _)| (kept - at).abs() >= gap)
            {
                ticks.push((at, text));
            }
        }
        Self { label: label.to_owned(), ticks }
    }
}

/// A place from the left and from the bottom.
pub(super) type Point = (f64, f64);

pub(super) struct Mark {
    form: Form,
    class: String,
    /// The text on hover.
    tip: String,
}

pub(super) enum Form {
    /// The lower left corner and the upper right.
    Box(Point, Point),
    Line(Point, Point),
    /// The centre, and the radius in pixels.
    Dot(Point, f64),
    Label(Point, String),
}

impl Form {
    pub fn mark(self, class: impl Into<String>, tip: impl Into<String>) -> Mark {
        Mark { form: self, class: class.into(), tip: tip.into() }
    }
}

fn across(at: &f64) -> String {
    format!("{at:.2}%")
}

/// SVG counts from the top.
fn down(at: &f64) -> String {
    across(&(100.0 - at))
}

fn between(from: &f64, to: &f64) -> String {
    across(&(to - from))
}
