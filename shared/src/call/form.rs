//! Finds a field in a form, URL-encoded or multipart.

use std::convert::Infallible;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use futures_util::{FutureExt, stream};
use http::HeaderMap;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use memchr::memmem;

use super::Fault;
use super::field::{Distinct, Field, Fields};
use super::header::{parameters, split};

/// Every value of the fields whose names are wanted. A body that does not claim to be multipart is
/// read as URL-encoded, since many services never ask its type.
pub(super) fn find(
    body: &[u8],
    headers: &HeaderMap,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Fields<'static>, Fault> {
    let mut found = Distinct::default();
    if let Some(boundary) = boundary(headers)? {
        // It has the whole body, so it never waits.
        let read = multipart(body, boundary, is_wanted, &mut found).now_or_never();
        return read.unwrap_or(Err(Fault::Malformed)).map(|()| found.into());
    }
    // To one service a byte-order mark is that, and to another it is part of the first name.
    let unmarked = Encoding::for_bom(body).map(|_| UTF_8.decode(body).0);
    for reading in [body].into_iter().chain(unmarked.as_deref().map(str::as_bytes)) {
        for (_, value) in form_urlencoded::parse(reading).filter(|(name, _)| is_wanted(name)) {
            found.add(Field::Text(value.into_owned().into()))?;
        }
    }
    Ok(found.into())
}

/// The steps of a nested field's name, such as `user[email]` or `user.email`.
pub(super) fn steps(name: &str) -> impl Iterator<Item = &str> {
    name.split(['[', ']', '.']).filter(|step| !step.is_empty())
}

/// Services differ over which of two types or boundaries counts, so such a body is not read.
pub(super) fn boundary(headers: &HeaderMap) -> Result<Option<String>, Fault> {
    let lines = headers.get_all(CONTENT_TYPE).into_iter();
    let types = Vec::from_iter(lines.flat_map(|line| split(line.as_bytes(), b',')));
    let is_multipart =
        |kind: &&[u8]| kind.get(..10).is_some_and(|it| it.eq_ignore_ascii_case(b"multipart/"));
    if !types.iter().any(is_multipart) {
        return Ok(None);
    }
    let mut boundaries = parameters(types[0]).filter(|(name, _)| name.starts_with("boundary"));
    match (types.len(), boundaries.next(), boundaries.next()) {
        (1, Some((name, boundary)), None) if name == "boundary" && boundary.len() <= 256 => {
            Ok(Some(boundary))
        }
        _ => Err(Fault::Malformed),
    }
}

async fn multipart(
    body: &[u8],
    boundary: String,
    is_wanted: impl Fn(&str) -> bool,
    found: &mut Distinct,
) -> Result<(), Fault> {
    let delimiters = memmem::find_iter(body, &format!("\n--{boundary}")).count()
        + usize::from(body.starts_with(format!("--{boundary}").as_bytes()));
    let whole = stream::iter([Ok::<_, Infallible>(Bytes::copy_from_slice(body))]);
    let (mut parts, mut count) = (multer::Multipart::new(whole, boundary), 0);
    while let Some(part) = parts.next_field().await.map_err(|_| Fault::Malformed)? {
        count += 1;
        let is_wanted = names(part.headers())?.iter().any(|name| is_wanted(name));
        let mut codings = part.headers().get_all("content-transfer-encoding").into_iter();
        let is_plain = codings.all(|coding| {
            ["7bit", "8bit", "binary"]
                .iter()
                .any(|it| coding.as_bytes().eq_ignore_ascii_case(it.as_bytes()))
        });
        let value = part.bytes().await.map_err(|_| Fault::Malformed)?;
        match (is_wanted, is_plain) {
            (true, true) => found.add(Field::Text(UTF_8.decode(&value).0.into_owned().into()))?,
            (true, false) => return Err(Fault::Encoding),
            (false, _) => {}
        }
    }
    // A lenient service would find more parts: after a bare line feed, or after the last delimiter.
    if delimiters == count + 1 { Ok(()) } else { Err(Fault::Malformed) }
}

/// Every name that a part gives itself. multer knows only the first, and only in lower case.
fn names(headers: &HeaderMap) -> Result<Vec<String>, Fault> {
    let lines = headers.get_all(CONTENT_DISPOSITION).into_iter();
    let mut names = Vec::new();
    for (parameter, value) in lines.flat_map(|line| parameters(line.as_bytes())) {
        match parameter.as_str() {
            "name" => names.push(value),
            // Forms may not use it (RFC 7578, 4.2), yet some services decode it.
            extended if extended.starts_with("name*") => return Err(Fault::Malformed),
            _ => {}
        }
    }
    Ok(names)
}
