//! Lets a page on another origin read our own answers, if the service lets it read its own (CORS).
//! Otherwise the page sees a network error in place of a 429, and cannot back off.

use std::hash::BuildHasher;

use bytes::Bytes;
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

use crate::clock;
use crate::http::response::own_answer;

const MAX_ALLOWANCES: usize = 1_024;
const MAX_ALLOWANCE_BYTES: usize = 2_048;
const MAX_AGE: Nanos = Nanos::seconds(3_600);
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
pub(super) struct CorsCache {
    hasher: RandomState,
    allowances: Mutex<HashMap<u64, Allowance>>,
}

struct Allowance {
    headers: HeaderMap,
    given: Nanos,
    /// A flood of origins that each come once must not push out the real ones.
    is_repeated: bool,
}

/// The page that made a request.
pub(super) struct Requester {
    origin: HeaderValue,
    host: u64,
    /// What it asks permission for, if the request is a preflight.
    preflight: Option<u64>,
}

/// The ways to allow a page, from the one that allows it most.
#[derive(Clone, Copy, Hash)]
enum AllowedOrigin<'a> {
    WithCredentials(&'a HeaderValue),
    Named(&'a HeaderValue),
    Anyone,
}

impl CorsCache {
    pub(super) fn requester_of(&self, head: &Parts) -> Option<Box<Requester>> {
        let origin = head.headers.get(ORIGIN)?.clone();
        let named = head.uri.authority().map(|host| host.as_str().as_bytes());
        let host = named.or(head.headers.get(HOST).map(HeaderValue::as_bytes));
        let method = head.headers.get(ACCESS_CONTROL_REQUEST_METHOD);
        // Permission to change something holds for the one path that the service gave it for.
        let preflight = method.filter(|_| head.method == Method::OPTIONS).map(|method| {
            let path = (method != "GET" && method != "HEAD").then(|| head.uri.path());
            self.hasher.hash_one((method, path))
        });
        let host = self.hasher.hash_one(host.map(<[u8]>::to_ascii_lowercase));
        Some(Box::new(Requester { origin, host, preflight }))
    }

    pub(super) fn learn(&self, requester: &Requester, status: StatusCode, headers: &HeaderMap) {
        let has_credentials =
            headers.get(ACCESS_CONTROL_ALLOW_CREDENTIALS).is_some_and(|value| value == "true");
        let origin = match headers.get(ACCESS_CONTROL_ALLOW_ORIGIN) {
            Some(any) if any == "*" => AllowedOrigin::Anyone,
            Some(named) if *named == requester.origin && has_credentials => {
                AllowedOrigin::WithCredentials(named)
            }
            Some(named) if *named == requester.origin => AllowedOrigin::Named(named),
            _ => return,
        };
        self.remember(self.key(requester, origin, None), headers, &OF_AN_ANSWER);
        if requester.preflight.is_some() && status.is_success() {
            let key = self.key(requester, origin, requester.preflight);
            self.remember(key, headers, &OF_A_PREFLIGHT);
        }
    }

    /// A browser takes any preflight but a 2xx for a network error. So that one gets the permission
    /// that the service last gave, and the page then sends the request whose refusal it can read.
    pub(super) fn let_read<B: From<Bytes>>(
        &self,
        requester: Option<&Requester>,
        mut answer: Response<B>,
    ) -> Response<B> {
        if let Some(requester) = requester {
            let allowed =
                requester.preflight.and_then(|asked| self.allowance(requester, Some(asked)));
            if let Some(allowed) = allowed {
                answer = own_answer(StatusCode::NO_CONTENT, None, "");
                answer.headers_mut().extend(allowed);
                answer.headers_mut().insert(ACCESS_CONTROL_MAX_AGE, 0.into());
            } else {
                self.expose(requester, answer.headers_mut());
            }
        }
        answer.headers_mut().append(VARY, HeaderValue::from_static("Origin"));
        answer
    }

    fn expose(&self, requester: &Requester, headers: &mut HeaderMap) {
        let names = Vec::from_iter(headers.keys().map(HeaderName::as_str)).join(", ");
        // A rule's action has the last word. But its 2xx must not pass for a preflight's approval.
        if !headers.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN) && requester.preflight.is_none() {
            headers.extend(self.allowance(requester, None).unwrap_or_default());
        }
        let is_allowed = headers.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN);
        if is_allowed && let Ok(names) = HeaderValue::try_from(names) {
            headers.entry(ACCESS_CONTROL_EXPOSE_HEADERS).or_insert(names);
        }
    }

    fn key(&self, requester: &Requester, origin: AllowedOrigin, preflight: Option<u64>) -> u64 {
        self.hasher.hash_one((requester.host, origin, preflight))
    }

    fn allowance(&self, requester: &Requester, preflight: Option<u64>) -> Option<HeaderMap> {
        let all = [
            AllowedOrigin::WithCredentials(&requester.origin),
            AllowedOrigin::Named(&requester.origin),
            AllowedOrigin::Anyone,
        ];
        let keys = all.map(|origin| self.key(requester, origin, preflight));
        let allowances = self.allowances.lock();
        let mut found = keys.iter().filter_map(|key| allowances.get(key));
        let fresh = found.find(|allowance| clock::now() - allowance.given < MAX_AGE)?;
        Some(fresh.headers.clone())
    }

    fn remember(&self, key: u64, answer: &HeaderMap, names: &[HeaderName]) {
        let given = |name| answer.get_all(name).into_iter().map(move |value| (name, value));
        let given = || names.iter().flat_map(given);
        let (now, mut allowances) = (clock::now(), self.allowances.lock());
        let is_repeated = allowances.contains_key(&key);
        if let Some(known) = allowances.get_mut(&key)
            && known.headers.values().eq(given().map(|(_, value)| value))
        {
            (known.given, known.is_repeated) = (now, true);
            return;
        }
        if given().map(|(_, value)| value.len()).sum::<usize>() > MAX_ALLOWANCE_BYTES {
            return;
        }
        if !is_repeated && allowances.len() >= MAX_ALLOWANCES {
            let worth = |allowance: &Allowance| {
                (allowance.is_repeated && now - allowance.given < MAX_AGE, allowance.given)
            };
            let least = allowances.iter().min_by_key(|(_, allowance)| worth(allowance));
            least.map(|(key, _)| *key).and_then(|key| allowances.remove(&key));
        }
        // A copy, since a value as hyper gives it would keep the whole buffer that it was read into.
        let copy = |(name, value): (&HeaderName, &HeaderValue)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        let headers = given().filter_map(copy).collect();
        allowances.insert(key, Allowance { headers, given: now, is_repeated });
    }
}
