//! Logging in and out, and the logged-in request that every other page starts from.

use std::net::SocketAddr;

use askama::Template;
use axum::Form;
use axum::extract::{ConnectInfo, FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::{Cookie, SameSite};
use serde::Deserialize;

use super::layout::{Failure, Flash, Flashes, Frame, Page, Tab, render, render_as};
use crate::Console;
use crate::accounts::sessions::User;
use crate::fleet::Hub;
use crate::model::error::Error;
use crate::model::{Actor, Intent};
use crate::web::policy::{Operation, PathNames, Route};

/// The page's script sends this header, and wants a status in place of the login page.
pub const BACKGROUND: &str = "x-tidegate-background";

/// A request from a user who is logged in. Pages reach the console only through this.
pub struct PageRequest {
    pub console: Console,
    pub user: User,
    /// These two are the path's [`PathNames`].
    pub app: String,
    pub id: String,
    /// Whether the page's script asks, not the user.
    pub is_background: bool,
    /// The console's address, as this browser reaches it.
    pub origin: String,
    /// The session's key.
    pub session: String,
    /// The app as the request found it, so that a slow one never reaches a new app of that name.
    hub: Option<Hub>,
    uri: Uri,
    route: Route,
    flashes: Flashes,
}

impl FromRequestParts<Console> for PageRequest {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, Response> {
        let names = Path::from_request_parts(parts, console).await;
        let Path(PathNames { app, id }) = names.map_err(IntoResponse::into_response)?;
        let admitted = parts.extensions.get::<User>().zip(parts.extensions.get::<Route>());
        let Some((user, route)) = admitted else {
            let error = Error::internal("a page is not behind the login");
            return Err(Failure::from(error).into_response());
        };
        Ok(Self {
            console: console.clone(),
            user: user.clone(),
            hub: console.apps.hub(&app).ok(),
            app,
            id,
            is_background: parts.headers.contains_key(BACKGROUND),
            origin: origin(&parts.headers),
            session: key(&parts.headers),
            uri: parts.uri.clone(),
            route: route.clone(),
            flashes: parts.extensions.get().cloned().unwrap_or_default(),
        })
    }
}

impl PageRequest {
    pub fn hub(&self) -> Result<Hub, Error> {
        self.hub.clone().ok_or_else(|| Error::not_found("app", &self.app))
    }

    /// The frame of a page that keeps itself up to date.
    pub fn frame(&self, tab: Tab) -> Frame {
        let take_flash = || self.flashes.take(&self.session, self.uri.path());
        Frame {
            user: self.user.name.clone(),
            access: self.user.access.clone(),
            may_post: self.route.allows(&self.user.access, Operation::Change).is_ok(),
            section: "/",
            app: self.app.clone(),
            tab,
            live_url: address(&self.uri).to_owned(),
            flash: if self.is_background { None } else { take_flash() },
            ..Frame::of_app(self.hub.as_ref())
        }
    }

    /// The frame of a page outside any app, under the link to `section`.
    pub fn section(&self, section: &'static str) -> Frame {
        Frame { section, ..self.frame(Tab::Elsewhere) }
    }

    /// As the audit trail records it.
    pub fn actor(&self) -> &str {
        &self.user.name
    }

    /// For an action, with the `version` that its form carries. A form that has none is stale.
    pub fn having_seen<'a>(&'a self, version: &'a str) -> Actor<'a> {
        Actor { name: self.actor(), intent: Intent::IfVersion(version) }
    }

    /// For a confirmation, which runs the operation to learn what it would do.
    pub fn dry_run(&self) -> Actor<'_> {
        Actor { name: self.actor(), intent: Intent::DryRun }
    }

    /// Ends an action: the browser loads `path`, which shows `flash` once.
    pub fn redirect(&self, path: &str, flash: Flash) -> Page {
        self.flashes.put(&self.session, path, flash);
        Ok(Redirect::to(path).into_response())
    }

    /// The same for an action that may have failed, in which case the page says why.
    pub fn conclude(&self, path: &str, outcome: Result<Flash, Error>) -> Page {
        self.redirect(path, outcome.unwrap_or_else(Flash::failed))
    }
}

#[derive(Default, Template)]
#[template(path = "login.html")]
struct LoginPage {
    frame: Frame,
    name: String,
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    name: String,
    password: String,
}

#[derive(Deserialize)]
pub struct Destination {
    next: Option<String>,
}

pub async fn login_page() -> Page {
    render(&LoginPage::default())
}

pub async fn log_in(
    State(console): State<Console>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Query(Destination { next }): Query<Destination>,
    headers: HeaderMap,
    Form(Credentials { name, password }): Form<Credentials>,
) -> Page {
    match console.sessions.log_in(name.trim(), &password, client.ip()).await {
        Ok(key) => {
            // Lax, so that a link in an alert opens its page without another login.
            let cookie =
                Cookie::build((cookie_name(&headers), key)).same_site(SameSite::Lax).path("/");
            let jar = CookieJar::new().add(cookie.http_only(true).secure(is_https(&headers)));
            let next = next.as_deref().filter(|next| is_local(next)).unwrap_or("/");
            Ok((jar, Redirect::to(next)).into_response())
        }
        Err(error) => {
            let page = LoginPage { frame: Frame::default(), name, error: Some(error.to_string()) };
            render_as(error.status(), &page)
        }
    }
}

pub async fn log_out(State(console): State<Console>, headers: HeaderMap) -> Page {
    let (jar, name) = (CookieJar::from_headers(&headers), cookie_name(&headers));
    if let Some(cookie) = jar.get(&name) {
        console.sessions.log_out(cookie.value()).await?;
    }
    Ok((jar.remove(Cookie::build(name).path("/")), Redirect::to("/login")).into_response())
}

/// Browsers read `//host` and `/\host` as another site, and drop tabs and newlines first.
fn is_local(path: &str) -> bool {
    path.starts_with('/')
        && !path.starts_with("//")
        && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

/// The key of the request's session, or nothing.
pub fn key(headers: &HeaderMap) -> String {
    CookieJar::from_headers(headers).get(&cookie_name(headers)).map_or("", Cookie::value).to_owned()
}

/// Browsers share a host's cookies among its ports, so two consoles there need different names.
fn cookie_name(headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    match host.and_then(|host| host.port_u16()) {
        Some(port) => format!("tidegate_session_{port}"),
        None => "tidegate_session".to_owned(),
    }
}

pub fn address(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |address| address.as_str())
}

/// TLS ends at a proxy or at the console's own listener, and both say so in a header.
fn is_https(headers: &HeaderMap) -> bool {
    let says_so = |name| headers.get(name).is_some_and(|it| it.as_bytes().starts_with(b"https"));
    says_so("origin") || says_so("x-forwarded-proto")
}

fn origin(headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    let host = host.unwrap_or("127.0.0.1:8700");
    format!("{}://{host}", if is_https(headers) { "https" } else { "http" })
}
