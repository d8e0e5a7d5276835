//! The name of a call's route, such as `GET /orders/{id}`, and how much of it a target covers.

use std::cmp::Ordering;

use super::Vocabulary;
use crate::call::path::{self, Pattern, Segment};
use crate::rule::Place;

const MAX_SEGMENTS: usize = 6;
/// No segment is added past this, so that a client's address still fits beside the name.
const LONG_NAME_BYTES: usize = 110;

/// How much of a busy route or method a target's place covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    Nothing,
    /// An unknown share, as `/products/7` does of `/products/{id}`.
    Part,
    Whole,
}

/// Segments that look like ids or tokens become `{id}`, so that one route is one name.
pub(super) fn name(method: &str, resolved: &str, name: &mut String) {
    name.clear();
    name.extend(method.chars().take(16).map(|c| c.to_ascii_uppercase()).chain([' ']));
    let (start, mut ids) = (name.len(), 0);
    for (depth, segment) in path::segments(resolved).enumerate() {
        if depth == MAX_SEGMENTS || name.len() > LONG_NAME_BYTES {
            name.push_str("/**");
            break;
        }
        name.push('/');
        if is_word(segment) {
            name.extend(segment.chars().map(|c| c.to_ascii_lowercase()));
        } else {
            push_id(name, &mut ids);
        }
    }
    if name.len() == start {
        name.push('/');
    }
}

fn push_id(name: &mut String, ids: &mut u32) {
    *ids += 1;
    name.push_str("{id");
    name.extend(char::from_digit(*ids, 10).filter(|_| *ids > 1).into_iter().chain(['}']));
}

/// Shows the vocabulary each word of a route's name, once.
pub(super) fn learn(name: &str, vocabulary: &Vocabulary) {
    let words = name.split('/').skip(1);
    for (at, word) in words.clone().enumerate() {
        if !words.clone().take(at).any(|earlier| earlier == word) {
            vocabulary.see(word);
        }
    }
}

/// Turns the rare words into `{id}`, in a name that ends with a route's path. Any other name stays.
pub(super) fn mask(name: &mut String, vocabulary: &Vocabulary) {
    let Some(start) = name.rfind(' ').map(|at| at + 1).filter(|at| name[*at..].starts_with('/'))
    else {
        return;
    };
    let (path, mut ids) = (name.split_off(start), 0);
    for segment in path.split('/').skip(1) {
        name.push('/');
        if matches!(segment, "" | "**") || (is_word(segment) && vocabulary.is_common(segment)) {
            name.push_str(segment);
        } else {
            push_id(name, &mut ids);
        }
    }
}

fn is_word(segment: &str) -> bool {
    let count = |test: fn(&u8) -> bool| segment.bytes().filter(test).count();
    let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
    let looks_random =
        digits == segment.len() || digits > 2 || (segment.len() > 12 && digits + capitals > 4);
    segment.len() <= 32
        && !looks_random
        && segment.chars().all(|c| c.is_alphanumeric() || "-_.~".contains(c))
}

impl Place {
    /// How much of one of the busiest routes or methods goes to this place.
    pub fn covers(&self, busy_name: &str) -> Coverage {
        let Some((first, second)) = busy_name.split_once(' ') else { return Coverage::Nothing };
        match self {
            Self::Method { interface, method } => match crate::rule::split_signature(method) {
                (name, _) if interface != first || (name != "*" && name != second) => {
                    Coverage::Nothing
                }
                (_, Some(_)) => Coverage::Part,
                (_, None) => Coverage::Whole,
            },
            Self::Web { path, .. } => match Pattern::parse(second) {
                Ok(route) if self.takes_method(first) => pattern_covers(path, &route),
                _ => Coverage::Nothing,
            },
        }
    }
}

fn pattern_covers(own: &Pattern, route: &Pattern) -> Coverage {
    let each = own.segments().iter().zip(route.segments()).map(|pair| match pair {
        (Segment::Wild(own), _) if own.is_bare() => Coverage::Whole,
        (Segment::Wild(own), Segment::Literal(seen)) if own.matches(seen, false) => Coverage::Whole,
        (Segment::Wild(_), Segment::Wild(_)) => Coverage::Part,
        (Segment::Literal(own), Segment::Literal(seen)) if own.eq_ignore_ascii_case(seen) => {
            Coverage::Whole
        }
        (Segment::Literal(own), Segment::Wild(_)) if !is_word(own) => Coverage::Part,
        _ => Coverage::Nothing,
    });
    let length = match own.segments().len().cmp(&route.segments().len()) {
        Ordering::Greater if route.open_ended => Coverage::Part,
        order if order.is_le() && own.open_ended => Coverage::Whole,
        order if order.is_eq() && !route.open_ended => Coverage::Whole,
        _ => Coverage::Nothing,
    };
    each.fold(length, Coverage::min)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rule::Rule;

    #[test]
    fn a_route_s_name_is_a_pattern_that_matches_it_and_hides_its_ids() {
        for (path, expected) in [
            ("/", "/"),
            ("/API/v2/Users/42/orders/7", "/api/v2/users/{id}/orders/{id2}"),
            ("/reset/3f2b8c1e-77aa-4d0e-9c55-0123456789ab", "/reset/{id}"),
            ("/share/kQzXwLpRtYbNmVcA", "/share/{id}"),
            ("/mail/ann@shop.test/商品/{x}", "/mail/{id}/商品/{id2}"),
            ("/a/b/c/d/e/f/g/h", "/a/b/c/d/e/f/**"),
        ] {
            let mut name = String::new();
            super::name("get", path, &mut name);
            assert_eq!(name, format!("GET {expected}"));
            assert!(Pattern::parse(expected).unwrap().matches(path, false), "{path}");
        }
    }

    #[test]
    fn a_place_covers_a_route_wholly_partly_or_not_at_all() {
        use Coverage::*;
        for (target, route, expected) in [
            (json!({"path": "/**"}), "GET /", Whole),
            (json!({"path": "/Products/*", "methods": ["GET"]}), "HEAD /products/{id}", Whole),
            (json!({"path": "/products/*", "methods": ["GET"]}), "POST /products/{id}", Nothing),
            (json!({"path": "/products/7"}), "GET /products/{id}", Part),
            (json!({"path": "/products/new"}), "GET /products/{id}", Nothing),
            (json!({"path": "/products"}), "GET /products/{id}", Nothing),
            (json!({"path": "/a/b"}), "GET /a/**", Part),
            (json!({"interface": "Orders", "method": "*"}), "Orders place", Whole),
            (json!({"interface": "Orders", "method": "place(int)"}), "Orders place", Part),
            (json!({"interface": "Orders", "method": "cancel"}), "Orders place", Nothing),
        ] {
            let kind = if target["path"].is_null() { "method" } else { "web" };
            let rule = json!({"name": "r", "type": kind, "targets": [target], "limits": [{"kind": "hint"}]});
            assert_eq!(
                Rule::from_json(&rule).unwrap().targets[0].place.covers(route),
                expected,
                "{rule} {route}"
            );
        }
    }
}
