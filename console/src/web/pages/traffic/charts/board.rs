//! The charts' data, as the page's script gets it.

use serde::Serialize;

/// Charts that share their times.
#[derive(Default, Serialize)]
pub struct Board {
    /// In seconds since 1970, as are the other times.
    pub from: f64,
    pub to: f64,
    pub times: Vec<f64>,
    pub charts: Vec<Chart>,
    pub marks: Vec<Mark>,
    pub note: String,
}

#[derive(Serialize)]
pub struct Chart {
    pub id: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    pub note: String,
    /// Shown in place of lines that have no values.
    pub empty: &'static str,
    pub lines: Vec<Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub label: String,
    /// One of the stylesheet's colours.
    pub tone: &'static str,
    pub shape: Shape,
    pub values: Vec<Option<f64>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Area,
    Line,
    Limit,
}

#[derive(Serialize)]
pub struct Mark {
    pub at: f64,
    pub text: String,
}
