//! Lets a page on another origin read our own answers, if the service lets it read its own (CORS).
//! Otherwise the page sees a network error in place of a 429, and cannot back off.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_METHOD, HOST, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use parking_lot::Mutex;
use tidegate_shared::time::Nanos;

use crate::http::response::own_answer;
use crate::{GuardBody, clock};

const MAX_GRANTS: usize = 1_024;
const MAX_GRANT_BYTES: usize = 2_048;
const LATELY: Nanos = Nanos::seconds(3_600);
const OF_AN_ANSWER: [HeaderName; 2] =
    [ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_ALLOW_CREDENTIALS];
const OF_A_PREFLIGHT: [HeaderName; 4] = [
    ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_ALLOW_CREDENTIALS,
    ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_HEADERS,
];

/// What the service has lately allowed, by a hash of the host, the origin and what was asked.
#[derive(Default)]
pub(super) struct Origins {
    hasher: RandomState,
    grants: Mutex<HashMap<u64, Grant>>,
}

struct Grant {
    headers: HeaderMap,
    given: Nanos,
    /// A flood of origins that each come once must not push out the real ones.
    is_repeated: bool,
}

/// The page that made a request.
pub(super) struct Page {
    origin: HeaderValue,
    host: u64,
    /// What it asks leave for, if the request is a preflight.
    preflight: Option<u64>,
}

/// The ways to allow a page, from the one that allows it most.
#[derive(Clone, Copy, Hash)]
enum Whom<'a> {
    WithCredentials(&'a HeaderValue),
    Named(&'a HeaderValue),
    Anyone,
}

impl Origins {
    pub(super) fn page_of(&self, head: &Parts) -> Option<Box<Page>> {
        let origin = head.headers.get(ORIGIN)?.clone();
        let named = head.uri.authority().map(|host| host.as_str().as_bytes());
        let host = named.or(head.headers.get(HOST).map(HeaderValue::as_bytes));
        let method = head.headers.get(ACCESS_CONTROL_REQUEST_METHOD);
        // Leave to change something holds for the one path that the service gave it for.
        let preflight = method.filter(|_| head.method == Method::OPTIONS).map(|method| {
            let path = (method != "GET" && method != "HEAD").then(|| head.uri.path());
            self.hasher.hash_one((method, path))
        });
        let host = self.hasher.hash_one(host.map(<[u8]>::to_ascii_lowercase));
        Some(Box::new(Page { origin, host, preflight }))
    }

    pub(super) fn learn(&self, page: &Page, status: StatusCode, headers: &HeaderMap) {
        let has_credentials =
            headers.get(ACCESS_CONTROL_ALLOW_CREDENTIALS).is_some_and(|value| value == "true");
        let whom = match headers.get(ACCESS_CONTROL_ALLOW_ORIGIN) {
            Some(any) if any == "*" => Whom::Anyone,
            Some(named) if *named == page.origin && has_credentials => Whom::WithCredentials(named),
            Some(named) if *named == page.origin => Whom::Named(named),
            _ => return,
        };
        self.remember(self.key(page, whom, None), headers, &OF_AN_ANSWER);
        if page.preflight.is_some() && status.is_success() {
            self.remember(self.key(page, whom, page.preflight), headers, &OF_A_PREFLIGHT);
        }
    }

    /// A browser takes any preflight but a 2xx for a network error. So that one gets the leave that
    /// the service last gave, and the page then sends the request whose refusal it can read.
    pub(super) fn let_read<B>(
        &self,
        page: Option<&Page>,
        mut answer: Response<GuardBody<B>>,
    ) -> Response<GuardBody<B>> {
        if let Some(page) = page {
            if let Some(leave) = page.preflight.and_then(|asked| self.grant(page, Some(asked))) {
                answer = own_answer(StatusCode::NO_CONTENT, None, "");
                answer.headers_mut().extend(leave);
                answer.headers_mut().insert(ACCESS_CONTROL_MAX_AGE, 0.into());
            } else {
                self.expose(page, answer.headers_mut());
            }
        }
        answer.headers_mut().append(VARY, HeaderValue::from_static("Origin"));
        answer
    }

    fn expose(&self, page: &Page, headers: &mut HeaderMap) {
        let names = Vec::from_iter(headers.keys().map(HeaderName::as_str)).join(", ");
        // A rule's action has the last word. An action's 2xx must not pass for a preflight's leave.
        if !headers.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN) && page.preflight.is_none() {
            headers.extend(self.grant(page, None).unwrap_or_default());
        }
        if let (true, Ok(names)) =
            (headers.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN), HeaderValue::try_from(names))
        {
            headers.entry(ACCESS_CONTROL_EXPOSE_HEADERS).or_insert(names);
        }
    }

    fn key(&self, page: &Page, whom: Whom, preflight: Option<u64>) -> u64 {
        self.hasher.hash_one((page.host, whom, preflight))
    }

    fn grant(&self, page: &Page, preflight: Option<u64>) -> Option<HeaderMap> {
        let all = [Whom::WithCredentials(&page.origin), Whom::Named(&page.origin), Whom::Anyone];
        let (keys, grants) = (all.map(|whom| self.key(page, whom, preflight)), self.grants.lock());
        let mut found = keys.iter().filter_map(|key| grants.get(key));
        found.find(|grant| clock::now() - grant.given < LATELY).map(|grant| grant.headers.clone())
    }

    fn remember(&self, key: u64, answer: &HeaderMap, names: &[HeaderName]) {
        let given = |name| answer.get_all(name).into_iter().map(move |value| (name, value));
        let given = || names.iter().flat_map(given);
        let (now, mut grants) = (clock::now(), self.grants.lock());
        let is_repeated = grants.contains_key(&key);
        if let Some(known) = grants.get_mut(&key)
            && known.headers.values().eq(given().map(|(_, value)| value))
        {
            (known.given, known.is_repeated) = (now, true);
            return;
        }
        if given().map(|(_, value)| value.len()).sum::<usize>() > MAX_GRANT_BYTES {
            return;
        }
        if !is_repeated && grants.len() >= MAX_GRANTS {
            let worth =
                |grant: &Grant| (grant.is_repeated && now - grant.given < LATELY, grant.given);
            let least = grants.iter().min_by_key(|(_, grant)| worth(grant)).map(|(key, _)| *key);
            least.and_then(|key| grants.remove(&key));
        }
        // A copy, since a value as hyper gives it would keep the whole buffer that it was read into.
        let copy = |(name, value): (&HeaderName, &HeaderValue)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let headers = given().filter_map(copy).collect();
        grants.insert(key, Grant { headers, given: now, is_repeated });
    }
}
