//! How the calls of two targets relate. Each answer is true only if it is certain.

use super::Target;
use crate::call::path::{Pattern, Segment};
use crate::call::{Place, split_signature};

impl Target {
    /// Whether no call is meant for both.
    pub(in crate::rule) fn excludes(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Place::Web { path: a, methods, .. }, Place::Web { path: b, methods: others, .. }) => {
                let shares_a_method = methods.is_empty()
                    || methods.iter().any(|it| other.place.takes_method(it))
                    || others.iter().any(|it| self.place.takes_method(it));
                !shares_a_method || paths_exclude(a, b)
            }
            (
                Place::Method { interface, method: a },
                Place::Method { interface: of, method: b },
            ) => {
                let ((a, own), (b, others)) = (split_signature(a), split_signature(b));
                interface != of
                    || (a != "*" && b != "*" && !a.eq_ignore_ascii_case(b))
                    || own.zip(others).is_some_and(|(own, others)| own != others)
            }
            _ => true,
        }
    }

    /// Whether it matches every call that `other` does.
    pub(in crate::rule) fn includes(&self, other: &Self) -> bool {
        if !self.conditions.is_empty() {
            return self == other;
        }
        match (&self.place, &other.place) {
            (
                Place::Web { path: a, methods, case_sensitive },
                Place::Web { path: b, methods: others, .. },
            ) => {
                let takes_all = others.iter().all(|it| self.place.takes_method(it));
                (methods.is_empty() || (takes_all && !others.is_empty()))
                    && !(*case_sensitive && other.place.folds_path())
                    && path_includes(a, b, *case_sensitive)
            }
            (
                Place::Method { interface, method: a },
                Place::Method { interface: of, method: b },
            ) => interface == of && (a == "*" || a == b || a == split_signature(b).0),
            _ => false,
        }
    }
}

fn paths_exclude(a: &Pattern, b: &Pattern) -> bool {
    let is_short =
        |a: &Pattern, b: &Pattern| !a.open_ended && a.segments().len() < b.segments().len();
    let differ = |pair: (&Segment, &Segment)| match pair {
        (own, Segment::Literal(text)) | (Segment::Literal(text), own) => !takes(own, text, false),
        (Segment::Wild(_), Segment::Wild(_)) => false,
    };
    is_short(a, b) || is_short(b, a) || a.segments().iter().zip(b.segments()).any(differ)
}

fn path_includes(a: &Pattern, b: &Pattern, case_sensitive: bool) -> bool {
    let (own, others) = (a.segments(), b.segments());
    let fits = match a.open_ended {
        true => own.len() <= others.len(),
        false => own.len() == others.len() && !b.open_ended,
    };
    fits && own.iter().zip(others).all(|(own, other)| match other {
        Segment::Literal(text) => takes(own, text, case_sensitive),
        Segment::Wild(_) => own == other || own.glob().is_some_and(|glob| glob.is_bare()),
    })
}

fn takes(segment: &Segment, text: &str, case_sensitive: bool) -> bool {
    match segment {
        Segment::Wild(glob) => glob.matches(text, case_sensitive),
        Segment::Literal(own) if case_sensitive => own == text,
        Segment::Literal(own) => own.eq_ignore_ascii_case(text),
    }
}
