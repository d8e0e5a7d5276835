//! Writes Prometheus's text format.

use std::fmt::{Display, Write};

#[derive(Debug, Default)]
pub struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// Starts a counter, whose name should end in `_total`.
    pub fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.start(name, "counter", help)
    }

    pub fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.start(name, "gauge", help)
    }

    /// Adds a sample to the metric that was started last. A label's value may be any text.
    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) -> &mut Self {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels: Vec<String> =
            labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _infallible = writeln!(self.text, "{}{labels} {value}", self.family);
        self
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn start(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = name;
        let _infallible = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self
    }
}
