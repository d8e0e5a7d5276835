//! The options of each drop-down list. An empty value stands for the rule model's default.

/// Values and their labels.
pub type Choices = &'static [(&'static str, &'static str)];

pub const TYPES: Choices = &[("web", "Web page or HTTP route"), ("method", "Interface method")];
pub const MODES: Choices = &[("", "Block: refuse calls"), ("monitor", "Monitor: only count them")];
pub const TRAFFIC: Choices =
    &[("", "All traffic"), ("normal", "Normal traffic only"), ("stress", "Load tests only")];
/// In milliseconds.
pub const LIFETIMES: Choices = &[
    ("", "Until it is disabled"),
    ("900000", "For the next 15 minutes"),
    ("3600000", "For the next hour"),
    ("14400000", "For the next 4 hours"),
    ("86400000", "For the next day"),
    ("604800000", "For the next week"),
    ("until", "Until an exact time"),
];
pub const RELATIONS: Choices = &[("", "All conditions (AND)"), ("or", "Any condition (OR)")];

pub const OPERATORS: Choices = &[
    ("eq", "is"),
    ("ne", "is not"),
    ("prefix", "starts with"),
    ("contains", "contains"),
    ("regex", "matches the regex"),
    ("gt", "is more than"),
    ("ge", "is at least"),
    ("lt", "is less than"),
    ("le", "is at most"),
    ("in", "is one of"),
    ("not_in", "is none of"),
    ("cidr", "is in the networks"),
    ("not_cidr", "is outside the networks"),
    ("present", "is present"),
    ("absent", "is absent"),
];

const EMPTY: (&str, &str) = ("empty", "Nothing (empty)");
const TEXT: (&str, &str) = ("text", "Text");
const JSON: (&str, &str) = ("json", "JSON");
const XML: (&str, &str) = ("xml", "XML");
const REDIRECT: (&str, &str) = ("redirect", "A redirect");
const EXCEPTION: (&str, &str) = ("exception", "An exception");
const VALUE: (&str, &str) = ("value", "A fallback value");
const BEHAVIOR: (&str, &str) = ("behavior", "A named behaviour");
const DEFAULT: (&str, &str) = ("default", "The default refusal");

pub const WEB_ACTIONS: Choices = &[DEFAULT, EMPTY, TEXT, JSON, XML, REDIRECT, BEHAVIOR];
pub const METHOD_ACTIONS: Choices = &[DEFAULT, EMPTY, EXCEPTION, VALUE, BEHAVIOR];
pub const SAVED_ACTIONS: Choices = &[DEFAULT, EMPTY, TEXT, JSON, XML, REDIRECT, EXCEPTION, VALUE];
