//! Comparing the two sides of an event with the present.

pub(super) const UNREADABLE: &str = "is recorded in a form that this version cannot read";

/// Whether a thing is to go back. It need not if it has, and cannot if it is something else now.
pub(super) fn must_go_back<T: PartialEq>(now: &T, [before, after]: [&T; 2]) -> Option<bool> {
    if before == after || now == before { Some(false) } else { (now == after).then_some(true) }
}

pub(super) fn changed_since<T>(now: Option<&T>, after: Option<&T>) -> &'static str {
    match (now, after) {
        (None, _) => "has been deleted since",
        (_, None) => "has been brought back since, with other content",
        _ => "has been edited since",
    }
}
