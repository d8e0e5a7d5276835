//! Which fields a form offers, given the choices made in it so far. Only these are shown, and
//! only these are saved, so a value left behind by an earlier choice does no harm.

use super::choices::{self, Choices};
use super::draft::Draft;
use super::format::Format::{self, *};

/// One field on offer.
#[derive(Debug)]
pub struct Field {
    /// Its name in the form, and its path in the JSON.
    pub path: String,
    pub label: &'static str,
    pub format: Format,
}

/// Lists the fields of one kind of form.
pub type Schema = fn(&Draft) -> Vec<Field>;

pub fn rule(draft: &Draft) -> Vec<Field> {
    let web = draft.get("type") != "method";
    let mut offer = Offer { draft, web, fields: Vec::new() };
    offer.add("", &[("name", "Name", Line), ("type", "Type", Choice(choices::TYPES))]);
    draft.rows("targets").iter().for_each(|at| offer.target(at));
    draft.rows("limits").iter().for_each(|at| offer.limit(at));
    offer.action(if web { choices::WEB_ACTIONS } else { choices::METHOD_ACTIONS });
    draft.rows("except").iter().for_each(|at| offer.target(at));
    offer.one("", "lifetime", "The rule applies", Choice(choices::LIFETIMES));
    if draft.get("lifetime") == "until" {
        offer.one("", "expires_at", "Ends at", Moment);
    }
    offer.add(
        "",
        &[
            ("mode", "Mode", Choice(choices::MODES)),
            ("traffic", "Applies to", Choice(choices::TRAFFIC)),
            ("description", "Description", Paragraphs),
        ],
    );
    offer.fields
}

pub fn behavior(draft: &Draft) -> Vec<Field> {
    let mut offer = Offer { draft, web: true, fields: Vec::new() };
    offer.one("", "name", "Name", Line);
    offer.action(choices::SAVED_ACTIONS);
    offer.fields
}

struct Offer<'a> {
    draft: &'a Draft,
    web: bool,
    fields: Vec<Field>,
}

impl<'a> Offer<'a> {
    fn one(&mut self, at: &str, name: &str, label: &'static str, format: Format) {
        self.fields.push(Field { path: format!("{at}{name}"), label, format });
    }

    fn add(&mut self, at: &str, fields: &[(&str, &'static str, Format)]) {
        fields.iter().for_each(|&(name, label, format)| self.one(at, name, label, format));
    }

    fn text(&self, at: &str, name: &str) -> &'a str {
        self.draft.get(&format!("{at}{name}"))
    }

    fn target(&mut self, at: &str) {
        if self.web {
            self.one(at, "path", "Path", Line);
            self.one(at, "methods", "HTTP methods", List);
            self.one(at, "case_sensitive", "Match the path's letter case", Flag);
        } else {
            self.add(at, &[("interface", "Interface", Line), ("method", "Method", Line)]);
        }
        let conditions = self.draft.rows(&format!("{at}conditions"));
        if conditions.len() > 1 || !self.text(at, "relation").is_empty() {
            self.one(at, "relation", "A call must meet", Choice(choices::RELATIONS));
        }
        for at in &conditions {
            self.add(at, &[("key", "Key", Line), ("op", "Test", Choice(choices::OPERATORS))]);
            match self.text(at, "op") {
                "present" | "absent" => {}
                "in" | "not_in" => self.one(at, "value", "Values", List),
                "cidr" | "not_cidr" => self.one(at, "value", "Networks", List),
                "gt" | "ge" | "lt" | "le" => self.one(at, "value", "Number", Decimal),
                _ => self.one(at, "value", "Value", Item),
            }
        }
    }

    fn limit(&mut self, at: &str) {
        let shed = ("shed", "While it is over", Choice(choices::SHED));
        let log_period = ("period_ms", "Log refusals every", Duration);
        self.one(at, "kind", "Limit on", Choice(choices::LIMITS));
        match self.text(at, "kind") {
            "rate" => self.rate(at),
            "concurrency" => {
                self.add(at, &[("threshold", "Calls at once", Whole), log_period]);
                self.per(at, true);
                self.target(&format!("{at}watch."));
            }
            "heap" => self.add(at, &[("threshold_mb", "Threshold (MiB)", Whole), shed, log_period]),
            "cpu" => {
                self.add(at, &[("threshold_percent", "Threshold (%)", Decimal), shed]);
                self.one(at, "period_ms", "Averaged over", Duration);
            }
            "breaker" => self.breaker(at),
            "hint" => {
                self.one(at, "max_ms", "Longest pause", Duration);
                self.one(at, "scope", "A pause holds for", Choice(choices::SCOPES));
                if self.web || !self.text(at, "on_429").is_empty() {
                    self.one(at, "on_429", "A 429 answer can ask for a pause too", Flag);
                }
                self.per(at, false);
            }
            "dependencies" => self.dependencies(at),
            "storage" => {
                self.one(at, "store", "Store", Line);
                self.one(at, "threshold_percent", "Threshold (%)", Decimal);
            }
            _ => {}
        }
    }

    fn rate(&mut self, at: &str) {
        self.add(at, &[("threshold", "Calls allowed", Whole), ("period_ms", "Period", Duration)]);
        self.one(at, "scope", "Counted on", Choice(choices::SCOPES));
        if self.text(at, "scope") == "cluster" {
            self.one(at, "strict", "Strict: a machine that is cut off refuses every call", Flag);
        }
        self.one(at, "algorithm", "Algorithm", Choice(choices::ALGORITHMS));
        let algorithm = self.text(at, "algorithm");
        match algorithm {
            "token_bucket" => self.one(at, "burst", "Burst", Whole),
            "queue" => self.one(at, "max_wait_ms", "Longest wait", Duration),
            _ => {}
        }
        self.add(at, &[("warmup_ms", "Warm-up", Duration), ("cost", "Cost of a call", Cost)]);
        self.per(at, true);
        self.one(at, "ban_ms", "Ban once refused", Duration);
        if algorithm != "queue" {
            if self.web {
                self.one(at, "count_statuses", "Count only these statuses", Statuses);
            }
            self.target(&format!("{at}watch."));
        }
    }

    fn per(&mut self, at: &str, has_threshold: bool) {
        self.one(at, "per.key", "Separately for each", List);
        self.one(at, "per.missing", "Calls without the key", Choice(choices::MISSING));
        self.one(at, "per.max_keys", "Most values tracked", Whole);
        if has_threshold {
            self.one(at, "per.overrides", "Overrides", Overrides);
        }
        self.one(at, "per.show_values", "Show the busiest values unmasked", Flag);
    }

    fn breaker(&mut self, at: &str) {
        self.add(
            at,
            &[
                ("error_percent", "Errors above (%)", Decimal),
                ("error_count", "Errors above (count)", Whole),
                ("slow_percent", "Slow calls above (%)", Decimal),
                ("slow_ms", "Slow means longer than", Duration),
                ("period_ms", "Measured over", Duration),
                ("min_calls", "Fewest calls to judge", Whole),
                ("open_ms", "Stay open for", Duration),
                ("phases", "Recovery phases", Whole),
                ("phase_calls", "Calls in a phase", Whole),
            ],
        );
        if self.web {
            self.one(at, "error_statuses", "Error statuses", Statuses);
        }
    }

    fn dependencies(&mut self, at: &str) {
        self.one(at, "check_type", "Refuse when", Choice(choices::CHECK_TYPES));
        self.one(at, "resources", "Rules that this one depends on", Rules);
        let has_key_resources = self.draft.starting_with(&format!("{at}key_resources")).count() > 0;
        if has_key_resources || self.text(at, "check_type") == "key_resource" {
            self.one(at, "key_resources", "Key rules", Rules);
        }
        self.one(at, "allow_override", "A call's own resource_check takes priority", Flag);
    }

    fn action(&mut self, kinds: Choices) {
        let at = "action.";
        let class = ("class", "Class", Line);
        self.one(at, "kind", "Answer with", Choice(kinds));
        let kind = self.text(at, "kind");
        match kind {
            "text" | "json" | "xml" => self.one(at, "body", "Body", Paragraphs),
            "redirect" => self.one(at, "url", "Redirect to", Line),
            "exception" => self.add(at, &[("message", "Message", Line), class]),
            "value" => self.add(at, &[("value", "Value, as JSON", Json), class]),
            "behavior" => self.one(at, "name", "Behaviour", Behavior),
            _ => {}
        }
        if self.web && !matches!(kind, "exception" | "value" | "behavior") {
            self.one(at, "status", "HTTP status", Whole);
            self.one(at, "headers", "Headers", Headers);
        }
    }
}
