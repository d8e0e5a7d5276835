//! Keeps the digests of `per` values from viewers. They are unsalted, so whoever has one can try
//! passwords against it offline. Operators get them, since an override names a value by its digest.

use std::borrow::Cow;
use std::io::Write;
use std::sync::LazyLock;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tidegate_shared::file::RulesFile;
use tidegate_shared::rule::{HIDDEN_OVERRIDE, Limit, Rule};

use crate::apps::commands::{self, ApplyOptions, Plan};
use crate::apps::queries::Values;
use crate::fleet::Hub;
use crate::model::Access;
use crate::model::error::{Error, Result};

const PREFIX: &str = "sha256:";
const DIGITS: usize = 64;

/// Numbers the digests in a stream of text. A label says nothing of its digest, not even whether it
/// is the same as another, so a viewer learns nothing by having a guess echoed.
#[derive(Default)]
struct Hider {
    count: u64,
    /// The end of the last piece, in which a digest may begin.
    held: Vec<u8>,
}

/// Overrides are part of a rule wherever it is shown, so every answer to a viewer passes here.
pub(super) fn hide(response: Response) -> Response {
    let (mut parts, body) = response.into_parts();
    parts.headers.remove(CONTENT_LENGTH);
    let mut hider = Hider::default();
    let pieces = body.into_data_stream().map(Some).chain(stream::iter([None]));
    let hidden =
        pieces.map(move |piece| Ok::<_, axum::Error>(hider.pass(piece.transpose()?.as_deref())));
    Response::from_parts(parts, Body::from_stream(hidden))
}

/// What a search of `text` may look through. A match within a digest would spell it out by trial.
pub(super) fn searchable<'a>(text: &'a str, reader: &Access) -> Cow<'a, str> {
    if reader.reads_digests() {
        return text.into();
    }
    let shown = Hider { held: text.into(), ..Hider::default() }.pass(None);
    String::from_utf8_lossy(&shown).into_owned().into()
}

/// A viewer's form with a made-up digest for each label, so that it can be previewed.
pub(super) fn with_stand_ins(form: &[u8]) -> Bytes {
    let stand_in = |after_label: &str| {
        let digits = after_label.bytes().take_while(u8::is_ascii_digit).count();
        let (number, rest) = after_label.split_at(digits);
        format!("{PREFIX}{number:0>DIGITS$}{rest}")
    };
    let fields = form_urlencoded::parse(form).map(|(name, text)| {
        let mut parts = text.split(HIDDEN_OVERRIDE);
        let start = parts.next().map(str::to_owned);
        (name, String::from_iter(start.into_iter().chain(parts.map(stand_in))))
    });
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into()
}

/// Gives a viewer labels that stay the same while the console runs, so that rows can be followed.
/// Their key is secret, and no route labels what a viewer sends.
pub(super) fn label_values(mut values: Values, rule_id: &str, reader: &Access) -> Values {
    static KEY: LazyLock<[u8; 64]> = LazyLock::new(rand::random);
    if reader.reads_digests() {
        return values;
    }
    for row in values.busiest.iter_mut().chain(&mut values.most_refused) {
        if row.name.starts_with(PREFIX) {
            let mac = Hmac::<Sha256>::new(&(*KEY).into()).chain_update(rule_id);
            let label = mac.chain_update(&row.name).finalize();
            row.name = format!("hidden:{}", hex::encode(&label.as_bytes()[..5]));
        }
    }
    // Ties would be in the order of their digests.
    values.busiest.sort_by(|a, b| (b.calls, &a.name).cmp(&(a.calls, &b.name)));
    values.most_refused.sort_by(|a, b| (b.refused, &a.name).cmp(&(a.refused, &b.name)));
    values
}

/// What applying a file would do, as far as the reader may know. Comparing a viewer's digests with
/// stored ones would test guesses, and so would a token that is a hash over stored ones.
pub(super) fn plan_for(
    reader: &Access,
    hub: &Hub,
    file: &RulesFile,
    options: ApplyOptions,
) -> Result<Plan> {
    let is_guarded = !reader.reads_digests()
        && hub.app().rules.values().filter_map(|it| it.rule.as_ref()).any(has_digests);
    if is_guarded && let Some(entry) = file.rules.iter().find(|it| has_digests(&it.rule)) {
        return Err(Error::Forbidden(format!(
            "The rule {:?} has sha256: overrides, and only an operator may compare those with the \
             stored ones. Ask an admin for that role.",
            entry.rule.name
        )));
    }
    let mut plan = commands::plan(hub, file, options)?;
    if is_guarded {
        plan.token = "hidden".to_owned();
    }
    Ok(plan)
}

fn has_digests(rule: &Rule) -> bool {
    let mut values = rule.limits.iter().filter_map(Limit::per).flat_map(|per| per.overrides.keys());
    values.any(|value| value.starts_with(PREFIX))
}

impl Hider {
    /// None ends the stream.
    fn pass(&mut self, piece: Option<&[u8]>) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend_from_slice(piece.unwrap_or_default());
        let is_in_a_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b":@".contains(byte);
        let word = text.iter().rev().take_while(is_in_a_word).take(2 * DIGITS).count();
        self.held = text.split_off(text.len() - piece.map_or(0, |_| word));

        let (mut shown, mut done) = (Vec::new(), 0);
        for colon in (0..text.len()).filter(|at| text[*at] == b':') {
            let Some(before) = text[..=colon].strip_suffix(PREFIX.as_bytes()) else { continue };
            let digits = text[colon + 1..].iter().take_while(|it| it.is_ascii_hexdigit()).count();
            // After an @ it names a container image, as a machine's label may.
            if digits == DIGITS && !before.ends_with(b"@") {
                self.count += 1;
                shown.extend_from_slice(&text[done..before.len()]);
                let _memory_takes_it = write!(shown, "{HIDDEN_OVERRIDE}{}", self.count);
                done = colon + 1 + DIGITS;
            }
        }
        if done == 0 {
            return text;
        }
        shown.extend_from_slice(&text[done..]);
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_are_hidden_wherever_the_stream_is_cut() {
        let digest = format!("sha256:{}", "a1".repeat(32));
        let text = format!(r#"{{"{digest}":5,"é":"sha256:HEX shop@{digest}"}} {digest}"#);
        let expected =
            format!(r#"{{"sha256:hidden-1":5,"é":"sha256:HEX shop@{digest}"}} sha256:hidden-2"#);
        for size in 1..=text.len() {
            let mut hider = Hider::default();
            let pieces = text.as_bytes().chunks(size).map(Some).chain([None]);
            let shown = Vec::from_iter(pieces.flat_map(|piece| hider.pass(piece)));
            assert_eq!(String::from_utf8(shown).unwrap(), expected, "{size}");
        }
    }
}
