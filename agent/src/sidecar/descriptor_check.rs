//! Holds a rule's gRPC methods and fields against the descriptor sets. A misspelt one would
//! otherwise match nothing, or give all calls one budget, without a word.

use prost_reflect::{DescriptorPool, Kind, MessageDescriptor};
use tidegate_shared::rule::{Key, Limit, Place, Rule, Target, nearest_name, split_signature};

const MAX_NOTICES: usize = 5;
const MAX_LISTED: usize = 12;

/// What `rule` names that no gRPC call can have.
pub(super) fn mistakes(pool: &DescriptorPool, rule: &Rule) -> Vec<String> {
    let mut mistakes = Vec::new();
    if pool.services().len() == 0 {
        return mistakes;
    }
    let mut check = |target: &Target, limits: &[Limit]| {
        let conditions = target.conditions.iter().map(|condition| &condition.key);
        let keys = conditions.chain(limits.iter().flat_map(|limit| limit.mentions().keys));
        let found = match requests(pool, &target.place) {
            Err(mistake) => vec![mistake],
            Ok(requests) => keys.filter_map(|key| missing(&requests, key)).collect(),
        };
        for mistake in found {
            if mistakes.len() < MAX_NOTICES && !mistakes.contains(&mistake) {
                mistakes.push(mistake);
            }
        }
    };
    rule.targets.iter().for_each(|target| check(target, &rule.limits));
    rule.except.iter().for_each(|target| check(target, &[]));
    for limit in &rule.limits {
        for target in limit.mentions().targets {
            check(target, std::slice::from_ref(limit));
        }
    }
    mistakes
}

/// The request of each method that `place` covers. There are none for an interface that the
/// descriptors lack, which may be served in another way.
fn requests(pool: &DescriptorPool, place: &Place) -> Result<Vec<MessageDescriptor>, String> {
    let Place::Method { interface, method } = place else { return Ok(Vec::new()) };
    let unmatched =
        |why: String| sentence(format!("No gRPC call matches {interface} {method}: {why}"));
    let Some(service) = pool.get_service_by_name(interface) else {
        let meant = pool.services().find(|it| {
            [it.full_name(), it.name()].iter().any(|name| name.eq_ignore_ascii_case(interface))
        });
        let mistake =
            meant.map(|it| unmatched(format!("the service is called {}", it.full_name())));
        return mistake.map_or(Ok(Vec::new()), Err);
    };
    if split_signature(method).1.is_some() {
        return Err(unmatched("gRPC sends no signature, so leave it out".to_owned()));
    }
    let covered = service.methods().filter(|it| method == "*" || it.name() == method);
    let requests = Vec::from_iter(covered.map(|it| it.input()));
    if requests.is_empty() {
        let advice = advice(method, service.methods().map(|it| it.name().to_owned()));
        return Err(unmatched(format!("the service has no such method; {advice}")));
    }
    Ok(requests)
}

/// Why none of the requests has `key`, if that is so.
fn missing(requests: &[MessageDescriptor], key: &Key) -> Option<String> {
    let Key::Argument(index, steps) = key else { return None };
    let why = |request: &MessageDescriptor| match index {
        0 | -1 => follow(Kind::Message(request.clone()), steps).err(),
        _ => Some("their only argument is args.0".to_owned()),
    };
    let whys: Vec<String> = requests.iter().map(why).collect::<Option<_>>()?;
    let best = whys.iter().find(|why| why.ends_with('?')).or(whys.first())?;
    Some(sentence(format!("{key} is missing from every gRPC call: {best}")))
}

fn sentence(text: String) -> String {
    if text.ends_with('?') { text } else { text + "." }
}

/// Walks a message's JSON form, as `inspect` writes it.
fn follow(mut kind: Kind, steps: &[String]) -> Result<(), String> {
    let (mut steps, mut parent) = (steps.iter(), "the request");
    while let Some(step) = steps.next() {
        let plain = || format!("{parent} is a plain value, with no field {step}");
        let Kind::Message(message) = &kind else { return Err(plain()) };
        match message.full_name().strip_prefix("google.protobuf.") {
            Some("Any" | "Struct" | "Value" | "ListValue") => return Ok(()),
            Some("Timestamp" | "Duration" | "FieldMask") => return Err(plain()),
            Some(wrapper) if wrapper.ends_with("Value") => return Err(plain()),
            _ => {}
        }
        let field = message.get_field_by_name(step).ok_or_else(|| {
            let known = message.fields().map(|field| field.name().to_owned());
            format!("{} has no field {step}; {}", message.full_name(), advice(step, known))
        })?;
        (kind, parent) = (field.kind(), step);
        if field.is_map() || field.is_list() {
            let Some(item) = steps.next() else { break };
            if field.is_list() && item.parse::<i64>().is_err() {
                return Err(format!("{step} is a list, so give a position, as in {step}.0.{item}"));
            }
            if let Some(entry) = kind.as_message().filter(|_| field.is_map()) {
                kind = entry.map_entry_value_field().kind();
            }
        }
    }
    Ok(())
}

fn advice(given: &str, known: impl Iterator<Item = String>) -> String {
    let known = Vec::from_iter(known);
    let bare = |name: &str| name.replace('_', "").to_lowercase();
    let nearest = nearest_name(given, known.iter().map(String::as_str), bare);
    match (nearest, known.get(..MAX_LISTED)) {
        (Some(nearest), _) => format!("did you mean {nearest}?"),
        (None, _) if known.is_empty() => "it has none".to_owned(),
        (None, Some(first)) => format!("among its own are {}", first.join(", ")),
        (None, None) => format!("it has {}", known.join(", ")),
    }
}
